#include "fs/protocol/key_table.h"

#include <algorithm>

#include "net/base/text.h"
#include "net/rpc/codec.h"

namespace rdmafs::fs {

Result<> KeyTable::check() const {
  if (issued.size() > kMaxIssuedKeys) {
    return fail(E2BIG, "a volume can have at most {} issued keys; revoke some, or share one",
                kMaxIssuedKeys);
  }
  if (passes.size() > kMaxPasses)
    return fail(E2BIG, "at most {} clients can carry on through a rotation", kMaxPasses);
  for (const IssuedKey& key : issued) {
    if (auto named = check_key_name(key.name); !named) return named;
  }
  return {};
}

const IssuedKey* KeyTable::find(const Token& id) const {
  const auto found = std::ranges::find(issued, id, &IssuedKey::id);
  return found == issued.end() ? nullptr : &*found;
}

Result<> check_key_name(std::string_view name) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@";
  if (!name.empty() && name.size() <= kMaxKeyNameBytes && name.front() != '-' &&
      name.find_first_not_of(kAllowed) == name.npos) {
    return {};
  }
  return fail(EINVAL,
              "'{}' cannot name a key; use up to {} letters, digits, '.', '_', '@' and, after the "
              "first, '-'",
              printable(name.substr(0, 2 * kMaxKeyNameBytes)), kMaxKeyNameBytes);
}

Token client_id_from(const Token& secret) {
  return fingerprint(view_of(secret), "rdmafs client id");
}

Token session_id(const Token& client, const Rights& rights) {
  return rights.key_name.empty() ? client : fingerprint(view_of(client), encode(rights));
}

}  // namespace rdmafs::fs
