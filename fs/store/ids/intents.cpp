#include "fs/store/ids/intents.h"

#include "net/rpc/codec.h"

namespace rdmafs::fs {

Result<> Intents::load(const LocalFile& directory,
                       const std::function<Result<>(const Intent&)>& finish) {
  auto file = RecordFile::open(directory, "intent");
  if (!file) return propagate(file, ".rdmafs/intent");
  file_ = std::move(*file);
  for (count_ = 0; count_ < kMaxAtOnce; ++count_) {
    const auto record = file_->read(count_);
    if (record && record->empty()) continue;
    if (const auto intent = decode<Intent>(record.value_or(""))) {
      if (auto finished = finish(*intent); !finished) return finished;
    }
    auto cleared = file_->write("", count_);
    if (count_ > 0 && is_out_of_room(cleared.code())) break;
    if (!cleared) return cleared;
  }
  return {};
}

Intents::Claim Intents::claim(FileId id) {
  for (size_t index = 0; index < count_; ++index) {
    if (std::unique_lock lock(in_use_[index], std::try_to_lock); lock)
      return {index, std::move(lock)};
  }
  const size_t index = number(id) % count_;
  return {index, std::unique_lock(in_use_[index])};
}

Result<Intents::Claim> Intents::record(const Intent& intent) {
  Claim claimed = claim(intent.id);
  if (auto written = file_->write(encode(intent), claimed.index); !written)
    return propagate(written);
  return claimed;
}

// If it stays, the next run finds nothing left to do.
void Intents::clear(const Claim& claim) const { std::ignore = file_->write("", claim.index); }

}  // namespace rdmafs::fs
