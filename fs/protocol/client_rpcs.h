#pragma once

#include "fs/protocol/replies.h"
#include "fs/protocol/traits.h"
#include "net/rpc/key.h"
#include "net/rpc/service.h"

// The RPCs behind `rdmafs volume clients` and `evict`.

namespace rdmafs::fs {

/// How a client is named to people.
inline std::string short_name(const Token& client) { return to_hex(client).substr(0, 8); }

/// One session with one brick. For a client that the grace period waits for, there may be none, and
/// then only the id is known.
struct ClientEntry {
  Token id{};
  std::string address;
  SessionReport session;
  /// Whether it uses the group as a home. Bricks and commands never do.
  bool holds_state = false;
  uint64_t open_files = 0;
  uint64_t locks = 0;
  KeyIdentity key;
  /// Empty unless the key is an issued one, or a pass for one.
  std::string key_name;
  /// Whether it has its pass for the rotation that is under way.
  bool has_next_pass = false;

  static auto fields(auto& m) {
    return std::tie(m.id, m.address, m.session, m.holds_state, m.open_files, m.locks, m.key,
                    m.key_name, m.has_next_pass);
  }
};

/// Lists the serving brick's sessions, in the order of their ids.
struct ListClients {
  static constexpr uint16_t kId = 109;
  static constexpr std::string_view kName = "list_clients";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kRunsAgain, Right::kManage,
                                     kNoChange};
  /// At under 500 bytes each, they fit one reply.
  static constexpr size_t kMaxAtOnce = 2048;
  struct Request {
    std::optional<Token> after;

    static uint32_t reply_capacity() { return kMaxPayloadBytes; }
    static auto fields(auto& m) { return std::tie(m.after); }
  };
  /// A vector of ClientEntries, which is full if there may be more.
  using Reply = Bytes;
};

/// Ends a client's session as if its lease had run out, and returns once its locks are free.
struct Evict {
  static constexpr uint16_t kId = 110;
  static constexpr std::string_view kName = "evict";
  static constexpr RpcTraits kTraits{To::kServingBrick, Resent::kGetsCachedReply, Right::kManage,
                                     kNoChange};
  struct Request {
    Token client{};
    static auto fields(auto& m) { return std::tie(m.client); }
  };
  using Reply = Empty;
};

using ClientRpcs = RpcList<ListClients, Evict>;

}  // namespace rdmafs::fs
