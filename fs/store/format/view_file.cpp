#include "fs/store/format/view_file.h"

#include "fs/store/format/record_file.h"

namespace rdmafs::fs {
namespace {

struct Record {
  std::string key;
  std::string value;

  static auto fields(auto& m) { return std::tie(m.key, m.value); }
};

}  // namespace

Result<SwapView::Reply> ViewFile::handle(const SwapView::Request& request) {
  constexpr const char* kPath = ".rdmafs/view";
  const std::lock_guard lock(mutex_);
  const auto file = RecordFile::open(directory_.private_directory(), "view");
  const auto bytes = file ? file->read() : Result<std::string>(propagate(file));
  if (!bytes) return propagate(bytes, kPath);
  const Record stored = decode<Record>(*bytes).value_or(Record());
  SwapView::Reply reply;
  if (stored.key == request.key) reply.value = stored.value;

  Result<> done;
  if (request.wanted && reply.value == request.expected) {
    const std::string record = encode(Record{request.key, *request.wanted});
    if (record.size() > RecordFile::kMaxRecordBytes) return malformed();
    is_synced_ = false;
    reply.value = request.wanted;
    done = file->write(record);
  }
  if (done && !is_synced_) done = file->sync();
  if (!done) return propagate(done, kPath);
  is_synced_ = true;
  return reply;
}

}  // namespace rdmafs::fs
