#include "fs/store/trash_logs.h"

#include <xxhash.h>

#include "fs/store/ids/id_names.h"

namespace rdmafs::fs {
namespace {

constexpr std::string_view kKept = "+";
constexpr std::string_view kDropped = "-";
constexpr uint64_t kLargestLogBytes = uint64_t{256} << 20;

struct CheckedRecord {
  uint64_t checksum = 0;
  std::string bytes;

  [[nodiscard]] uint64_t expected() const { return XXH3_64bits(bytes.data(), bytes.size()); }
  static auto fields(auto& m) { return std::tie(m.checksum, m.bytes); }
};

Result<TrashRecord> describe(const File& parent, const std::string& name, const File& file) {
  const auto around = parent->status();
  const auto status = around ? file->status() : around;
  if (!status) return propagate(status);
  const Attributes all = to_attributes(*status);
  TrashRecord record{{}, {parent.id, name}, Time::from(around->st_mtim), file.id, all.mode};
  if (S_ISREG(all.mode)) {
    record.size = all.size;
    return record;
  }
  std::tie(record.uid, record.gid, record.device, record.mtime) =
      std::tie(all.uid, all.gid, all.device, all.mtime);
  if (S_ISLNK(all.mode)) {
    auto target = file->read_link();
    if (!target) return propagate(target);
    record.link_target = std::move(*target);
  }
  auto xattrs = file->portable_xattrs();
  if (!xattrs) return propagate(xattrs);
  record.xattrs = std::move(*xattrs);
  std::ranges::sort(record.xattrs, {}, &Xattr::name);
  if (encode(record).size() > TrashRecord::kMaxBytes) record.xattrs.clear();
  return record;
}

std::string entry_bytes(const TrashRecord& record) {
  CheckedRecord checked{0, encode(record)};
  checked.checksum = checked.expected();
  return std::string(kKept) + encode(checked);
}

}  // namespace

Result<File> TrashLogs::open_or_create(FileId log) {
  if (!is_trash_log(log)) return fail(EINVAL);
  auto file = files_.open(log);
  if (file.code() != ESTALE) return file;
  const auto all = directory_.open_private(kTrashDirectory);
  const auto made = all ? all->make_node(object_name(log), S_IFREG | 0600) : propagate(all);
  return made ? files_.open(log) : propagate(made);
}

// Backups do not hear of a failure, so not even an empty log may stay.
Result<> TrashLogs::take_back(const File& log, uint64_t offset) {
  if (offset != 0) return log->apply({.size = offset});
  files_.forget({log.id, nullptr});
  return directory_.private_directory().unlink(object_path(log.id));
}

Result<std::optional<TrashPlace>> TrashLogs::record(const Trashing& trashing, const File& parent,
                                                    const std::string& name, const File& file,
                                                    const std::function<Result<>(bool)>& remove) {
  auto record = describe(parent, name, file);
  if (!record) return propagate(record);
  record->removed = trashing.now;

  const std::lock_guard lock(appending_);
  const auto log = open_or_create(trashing.log);
  const auto offset = log ? (*log)->size() : Result<uint64_t>(propagate(log));
  Result<> done = offset ? (*log)->write(*offset, entry_bytes(*record)) : propagate(offset);
  const bool is_recorded = done.has_value();
  if (is_recorded) done = remove(true);
  if (done) return TrashPlace{trashing.log, *offset};

  if (offset && !take_back(*log, *offset)) return fail(EIO);
  if (!is_recorded && is_out_of_room(done.code()) && !trashing.is_required) done = remove(false);
  if (!done) return propagate(done);
  return std::nullopt;
}

Result<std::vector<FileId>> TrashLogs::list() const {
  std::vector<FileId> logs;
  const auto all = directory_.private_directory().find(kTrashDirectory);
  if (all.code() == ENOENT) return logs;
  if (!all) return propagate(all);
  const auto listed = all->list(0, [&](const LocalEntry& entry) {
    const FileId id{number(parse_id_name(entry.name).value_or(FileId::kNone)) | kObjectBit};
    if (is_trash_log(id)) logs.push_back(id);
    return true;
  });
  if (!listed) return propagate(listed);
  std::ranges::sort(logs);
  return logs;
}

Result<std::vector<TrashEntry>> TrashLogs::read(FileId log) {
  std::vector<TrashEntry> entries;
  std::string bytes;
  {
    const std::lock_guard lock(appending_);
    auto whole = directory_.private_directory().read_file(object_path(log), kLargestLogBytes);
    if (whole.code() == ENOENT) return entries;
    if (!whole) return propagate(whole, fmt::format(".rdmafs/{}", object_path(log)));
    bytes = std::move(*whole);
  }
  for (std::string_view rest = bytes; !rest.empty();) {
    const auto checked = decode<CheckedRecord>(rest.substr(kKept.size()));
    if (!checked || checked->checksum != checked->expected()) break;
    auto record = decode<TrashRecord>(checked->bytes);
    if (!record) break;
    entries.push_back(
        {{log, bytes.size() - rest.size()}, rest.starts_with(kKept), std::move(*record)});
    rest.remove_prefix(std::min(rest.size(), kKept.size() + encode(*checked).size()));
  }
  return entries;
}

Result<ListTrash::Reply> TrashLogs::handle(const ListTrash::Request& request) {
  const auto logs = list();
  if (!logs) return propagate(logs);
  const auto log = std::ranges::lower_bound(*logs, request.from.log);
  auto entries = log == logs->end() ? std::vector<TrashEntry>() : read(*log);
  if (!entries) return propagate(entries);

  ListTrash::Reply reply;
  if (logs->end() - log > 1) reply.next = {log[1]};
  std::vector<TrashEntry> wanted;
  size_t bytes = 0;
  for (TrashEntry& entry : *entries) {
    if (entry.place < request.from || (!entry.is_kept && !S_ISDIR(entry.record.mode))) continue;
    if (bytes > TrashRecord::kMaxBytes) {
      reply.next = entry.place;
      break;
    }
    bytes += encode(wanted.emplace_back(std::move(entry))).size();
  }
  reply.payload = Buffer::copy_of(encode(wanted));
  return reply;
}

Result<DropTrash::Reply> TrashLogs::handle(const DropTrash::Request& request) {
  if (!is_trash_log(request.log) || request.records.size() > DropTrash::kMaxRecords)
    return fail(EINVAL);
  const std::lock_guard lock(appending_);
  const auto log = files_.open(request.log);
  if (log.code() == ESTALE) return Empty();
  const auto size = log ? (*log)->size() : Result<uint64_t>(propagate(log));
  if (!size) return propagate(size);
  files_.count_change(request.log);
  for (const DropTrash::Record& record : request.records) {
    // Some may have been marked, so the copies must be compared, as after a disk's fault.
    if (record.offset < *size && !(*log)->write(record.offset, kDropped)) return fail(EIO);
  }
  return Empty();
}

}  // namespace rdmafs::fs
