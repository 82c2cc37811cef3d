#include "fs/store/format/stored_keys.h"

#include <algorithm>

namespace rdmafs::fs {
namespace {

constexpr const char* kKeysFile = "keys";
constexpr size_t kMaxReplaced = 64;
constexpr size_t kMaxKeysFileBytes = 16 << 10;

std::string digest_of_keys(std::string_view record) {
  return encode(fingerprint(record, "rdmafs stored keys"));
}

}  // namespace

Result<StoredKeys> StoredKeys::load(const BrickDirectory& directory) {
  const auto bytes = directory.private_directory().read_file(kKeysFile, kMaxKeysFileBytes);
  if (bytes.code() == ENOENT) return StoredKeys();
  if (!bytes) return propagate(bytes, fmt::format("{}/{}", kPrivateName, kKeysFile));
  const std::string record = bytes->substr(std::min(sizeof(Token), bytes->size()));
  auto keys = decode<StoredKeys>(record);
  if (keys && bytes->starts_with(digest_of_keys(record))) return keys;
  return fail(EINVAL,
              "{}/{} is damaged; put the volume's present key in the key file, then remove it",
              kPrivateName, kKeysFile);
}

Result<> StoredKeys::save(const BrickDirectory& directory) const {
  const std::string record = encode(*this);
  const auto saved = directory.private_directory().write_file(
      kKeysFile, digest_of_keys(record) + record, IfExists::kReplace);
  return saved ? saved : propagate(saved, fmt::format("{}/{}", kPrivateName, kKeysFile));
}

StoredKeys::InForce StoredKeys::choose(const Key& in_file, const KeyTable& table) const {
  if (std::ranges::count(replaced_, in_file.identity().volume_key) == 0) return {in_file};
  const Key next(next_);
  if (previous_ == next_ || table.volume_key == next.identity().volume_key) return {next};
  return {Key(previous_), next};
}

bool StoredKeys::finish(const Key& current) {
  return current.secret() == next_ && std::exchange(previous_, next_) != next_;
}

StoredKeys StoredKeys::with_next(const Key& in_file, const Key& current, const Key& next,
                                 int64_t now) const {
  StoredKeys keys = *this;
  keys.previous_ = current.secret();
  keys.next_ = next.secret();
  keys.begun_ = now;
  for (const Token& old : {current.identity().volume_key, in_file.identity().volume_key}) {
    std::erase(keys.replaced_, old);
    keys.replaced_.insert(keys.replaced_.begin(), old);
  }
  keys.replaced_.resize(std::min(keys.replaced_.size(), kMaxReplaced));
  return keys;
}

}  // namespace rdmafs::fs
