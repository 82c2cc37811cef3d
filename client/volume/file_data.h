#pragma once

#include "client/volume/context.h"
#include "net/loop/range_lock.h"

namespace rdmafs::client {

/// Reads and writes one file's bytes where they are: in its home's tree, or, past the first unit of
/// a striped file, in its objects. It keeps the layout for as long as the inode's data version
/// holds.
class FileData : Immovable {
 public:
  using Allowed = fs::GroupConnection::Allowed;

  FileData(const Context& context, Inode& inode)
      : context_(context), inode_(inode), asking_(context.loop) {}

  /// Short only at the end of the file.
  Task<Result<Buffer>> read(uint64_t offset, uint32_t size);
  Task<Result<fs::Changed>> write(fs::Write::Request request, Allowed allowed);

  [[nodiscard]] fs::GroupConnection& home() const { return context_.home(inode_.id()); }
  /// Whether these bytes are taken to be in the tree. The brick refuses them if they are not.
  [[nodiscard]] bool seems_plain(uint64_t offset, uint64_t size) const;
  /// Memory for bytes that are to be written here, which may then travel without a copy.
  Buffer allocate(uint64_t offset, size_t size);
  /// Call after changing the file's size in any other way.
  void forget() { known_.reset(); }

 private:
  /// The file's layout and size, from one reply of its home.
  struct Known {
    /// Empty for a file that is not striped.
    std::optional<fs::Layout> layout;
    uint64_t size = 0;
    uint32_t data_version = 0;
    /// The number of the request that it answers.
    uint64_t question = 0;
  };
  using KnownPtr = std::shared_ptr<const Known>;

  [[nodiscard]] KnownPtr known() const;
  Result<KnownPtr> learn(const Result<fs::GetLayout::Reply>& reply, uint32_t data_version);
  /// Asks the home, unless an answer arrives that was asked for after this call.
  Task<Result<KnownPtr>> refresh();
  Task<Result<KnownPtr>> prepare(uint64_t begin, uint64_t end);

  /// These fail with kStaleLayout if they are to be tried again.
  Task<Result<Buffer>> read_striped(KnownPtr known, uint64_t offset, uint32_t size);
  Task<Result<fs::Changed>> write_striped(KnownPtr known, fs::Write::Request request,
                                          Allowed allowed);
  Task<Result<fs::Bytes>> read_piece(const fs::Layout& layout, fs::Layout::Piece piece);
  /// An object was not there, or not of the layout's generation. That is a loss unless the layout
  /// has moved on.
  Task<Error> explain_missing(KnownPtr known, size_t object);

  const Context& context_;
  Inode& inode_;
  KnownPtr known_;
  RangeLock asking_;
  uint64_t questions_ = 0;
  /// Spans the writes that are waiting to be prepared, so that one request serves them all.
  std::optional<Range> wanted_;
  bool loss_logged_ = false;
};

}  // namespace rdmafs::client
