#pragma once

#include <memory>
#include <unordered_map>

#include "client/volume/names.h"
#include "client/volume/writer.h"

namespace rdmafs::client {

/// One opening of a regular file.
struct OpenFile {
  fs::Handle handle = 0;
  std::shared_ptr<Writer> writer;
  Writer::Cursor cursor;
  bool writable = false;
  /// These two flags are for the FUSE adapter. Reads and writes bypass the kernel's cache.
  bool uncached = false;
  /// The file was opened with O_SYNC or O_DSYNC.
  bool syncs_writes = false;

  /// A small file's contents, as they came with the open. They hold while the inode's data version
  /// and the Writer's count of changes are still these.
  Buffer contents;
  uint32_t contents_version = 0;
  uint64_t contents_changes = 0;

  [[nodiscard]] Inode& inode() const { return *writer->inode(); }
};

using FileRef = std::shared_ptr<OpenFile>;

/// Whether a small file's contents should come with its opening.
enum class Prefetch : uint8_t { kNever, kIfChanged, kAlways };

/// The operations on open files.
class Files : Immovable {
 public:
  Files(const Context& context, Names& names, Writers& writers)
      : context_(context), names_(names), writers_(writers) {}

  /// Revalidates the inode's data, by its delegation or by asking the brick: the open half of
  /// close-to-open.
  Task<Result<FileRef>> open(InodeRef inode, bool writable, Prefetch prefetch);
  /// Likewise, as with O_TRUNC.
  Task<Result<FileRef>> open_emptied(InodeRef inode, bool writable, bool drops_set_id = false);
  Task<Result<FileRef>> create(InodeRef parent, std::string name, NewFile file);

  /// Fails with EPERM, and closes the file, if its flags forbid an opening with these O_ flags.
  Result<> check_flags(const FileRef& file, int open_flags);

  /// Null if no such file is open.
  [[nodiscard]] FileRef find(fs::Handle handle) const;

  /// Whether nothing else in this client has the file open or is changing it.
  static bool is_sole_opening(const OpenFile& file) { return file.writer.use_count() == 1; }

  /// The whole file, if it came with the opening and still holds.
  static Buffer valid_contents(const OpenFile& file);

  /// Waits until the brick has what was written, or returns the failure: the close half of
  /// close-to-open.
  static Task<Result<>> flush(FileRef file);

  /// Ends the opening, in the background.
  void close(const FileRef& file);

  /// At most kMaxPayloadBytes, here and below. Short only at the end of the file.
  Task<Result<Buffer>> read(FileRef file, uint64_t offset, uint32_t size);

  /// `drops_set_id` is for a user without privilege, here and below.
  static Task<Result<>> write_behind(const FileRef& file, uint64_t offset, Buffer data,
                                     bool drops_set_id = false);
  static Task<Result<>> write_through(FileRef file, uint64_t offset, Buffer data,
                                      bool drops_set_id = false);

  /// Atomic across clients. Returns how much was written.
  static Task<Result<uint64_t>> append(FileRef file, Buffer data, bool drops_set_id = false);

  static Task<Result<>> sync(FileRef file, bool data_only);
  static Task<Result<>> allocate(FileRef file, uint32_t flags, uint64_t offset, uint64_t size,
                                 bool drops_set_id);
  Task<Result<uint64_t>> seek(FileRef file, uint64_t offset, bool hole);

  /// Copies on the brick, and returns how much. Between two homes it fails with EXDEV.
  static Task<Result<uint64_t>> copy(FileRef from, uint64_t from_offset, FileRef to,
                                     uint64_t offset, uint64_t size, bool drops_set_id);

  /// Adds the open files, which must be reclaimed after a restart or a failover.
  void list_held(std::vector<fs::Reclaim::Item>& items) const;

  /// Whether a close() is still under way.
  [[nodiscard]] bool is_closing() const { return closing_ != 0; }
  [[nodiscard]] std::vector<SavedFile> save() const;
  void restore(const SavedFile& saved);

 private:
  Task<Result<FileRef>> ask_to_open(InodeRef inode, bool writable, Prefetch prefetch);
  FileRef add(fs::Handle handle, std::shared_ptr<Writer> writer, bool writable);
  Task<> release(FileRef file);
  void drop_contents(OpenFile& file);

  const Context& context_;
  Names& names_;
  Writers& writers_;
  std::unordered_map<fs::Handle, FileRef> open_;
  size_t prefetched_bytes_ = 0;
  size_t closing_ = 0;
};

}  // namespace rdmafs::client
