#pragma once

#include "fs/protocol/trash_rpcs.h"
#include "fs/store/ids/file_table.h"

namespace rdmafs::fs {

/// Writes and reads the logs in .rdmafs/trash; see fs/protocol/trash_record.h. Any thread may call,
/// and every call blocks.
///
/// A log is a row of entries: one byte that says whether the record is kept, then the record with
/// a checksum. After a power cut, it ends at the first that is torn.
class TrashLogs : Immovable {
 public:
  TrashLogs(const BrickDirectory& directory, FileTable& files)
      : directory_(directory), files_(files) {}

  /// Records the name, and then runs `remove`, which is told whether that was done. If it fails,
  /// the record is taken back. Returns where the record is, if there is one.
  Result<std::optional<TrashPlace>> record(const Trashing& trashing, const File& parent,
                                           const std::string& name, const File& file,
                                           const std::function<Result<>(bool)>& remove);

  /// The oldest first.
  [[nodiscard]] Result<std::vector<FileId>> list() const;
  /// A log that does not exist has no entries.
  Result<std::vector<TrashEntry>> read(FileId log);

  Result<ListTrash::Reply> handle(const ListTrash::Request& request);
  Result<DropTrash::Reply> handle(const DropTrash::Request& request);

 private:
  Result<File> open_or_create(FileId log);
  Result<> take_back(const File& log, uint64_t offset);

  const BrickDirectory& directory_;
  FileTable& files_;
  /// Held from a record's writing until its removal is done. It is taken after the names' mutexes.
  std::mutex appending_;
};

}  // namespace rdmafs::fs
