#pragma once

#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"

// The RPCs of a key rotation, from level 2 on. Each carries a secret, and is refused over a link
// that is not encrypted. A rotation has three steps:
//
// 1. The command gives every brick the *next key*. A brick then accepts both keys, and says so in
//    its News.
// 2. Each client that is up fetches a *pass*: a key of its own, derived from the next key.
// 3. The command stores the next key's fingerprint in the definition, with the clients whose passes
//    count. A brick that learns of this closes the links that were opened under the old key.

namespace rdmafs::fs {

/// Step 1. The brick keeps the key on stable storage.
struct SetNextKey {
  static constexpr uint16_t kId = 144;
  static constexpr std::string_view kName = "set_next_key";
  static constexpr RpcTraits kTraits{To::kAccessControl, Resent::kRunsAgain, Right::kManage,
                                     kNoChange};
  struct Request {
    std::string secret;
    static auto fields(auto& m) { return std::tie(m.secret); }
  };
  using Reply = Empty;
};

/// Step 2. The pass has the rights of the key that asks for it, apart from administration.
struct GetPass {
  static constexpr uint16_t kId = 145;
  static constexpr std::string_view kName = "get_pass";
  static constexpr RpcTraits kTraits{To::kAccessControl, Resent::kRunsAgain, Right::kRead,
                                     kNoChange};
  struct Request {
    /// See client_id_from().
    Token client_secret{};
    static auto fields(auto& m) { return std::tie(m.client_secret); }
  };
  struct Reply {
    KeyIdentity identity;
    std::string secret;
    static auto fields(auto& m) { return std::tie(m.identity, m.secret); }
  };
};

using KeyRpcs = RpcList<SetNextKey, GetPass>;

}  // namespace rdmafs::fs
