#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "client/volume/context.h"
#include "client/volume/file_data.h"
#include "net/loop/range_lock.h"

namespace rdmafs::client {

class Writers;

/// Every change that this client makes to one file's data and attributes goes through its Writer,
/// which keeps them in order, writes behind, and remembers what failed until somebody asks.
class Writer : public std::enable_shared_from_this<Writer>, Immovable {
 public:
  /// Each opening has one, like an errseq_t in Linux. It counts the failures that the opening has
  /// been told of, and shows whether the opening dates from before the file's locks were lost.
  struct Cursor {
    uint64_t failures = 0;
    uint64_t fence = 0;
  };

  Writer(Writers& writers, InodeRef inode);
  ~Writer();

  [[nodiscard]] const InodeRef& inode() const { return inode_; }
  /// For reading. Writes go through this Writer.
  FileData& data() { return data_; }
  [[nodiscard]] Cursor cursor() const { return {failures_, fence_}; }

  /// Takes the data at once, and returns when there is room for more rather than when the brick has
  /// it.
  Task<Result<>> write_behind(Cursor cursor, uint64_t offset, Buffer data, bool drops_set_id);

  /// Sends a change once the earlier ones that overlap `range` are done, and waits for it.
  template <class Rpc>
  Task<Result<fs::Changed>> change(Cursor cursor, Range range, typename Rpc::Request request) {
    submit();
    just_created_ = false;
    return send<Rpc>(cursor.fence, range, std::move(request));
  }

  /// From creation to the first close, attribute changes may wait and travel with the data.
  void set_just_created(bool just_created) { just_created_ = just_created; }

  /// Returns false if the changes cannot wait.
  bool defer(const fs::AttributeChanges& changes);

  /// Sends what is being held back, without waiting for it.
  void submit();

  /// Waits until the brick has answered the earlier changes that overlap `range`.
  Task<> drain(Range range = {});

  /// Drains, and returns any failure that `cursor` has not been told of.
  Task<Result<>> flush(Cursor cursor);

  /// Likewise, with the data on stable storage. A failure is reported once to each caller whose
  /// cursor is older than the failure, and in any case to the first caller.
  Task<Result<>> sync(Cursor* cursor, bool data_only);
  /// For a failure from sync() that never reached the program.
  void report_again(const Error& error);

  /// These two carry an opening's cursor, and the failure that it may have missed, across a
  /// restart.
  void save(Cursor cursor, SavedFile& saved) const;
  Cursor restore(const SavedFile& saved);

  /// The file's locks are lost. Nothing that was written under them may reach it any more.
  void raise_fence();

  [[nodiscard]] bool idle() const { return !holding() && ordering_.empty(); }

  /// The end of the furthest write that is not yet answered, or 0.
  [[nodiscard]] uint64_t promised_size() const { return promised_size_; }

  /// Counts the changes that have been asked for, whether or not they have been sent.
  [[nodiscard]] uint64_t changes_begun() const { return changes_begun_; }

  /// Whether attributes() is exact without a drain: only the brick can time a write.
  [[nodiscard]] bool knows_mtime() const { return idle() || (deferred_ && deferred_->mtime); }

  /// The inode's, as they will be once the brick has caught up.
  [[nodiscard]] fs::Attributes attributes() const;

 private:
  friend class Writers;

  /// Adjacent writes that are being gathered into one.
  struct Extent {
    uint64_t offset = 0;
    Buffer room;
    size_t size = 0;
    bool drops_set_id = false;

    [[nodiscard]] uint64_t end() const { return offset + size; }
  };

  template <class Rpc>
  Task<Result<fs::Changed>> send(uint64_t fence, Range range, typename Rpc::Request request) {
    ++changes_begun_;
    Delegations::OwnChange own(context_.delegations, inode_);
    RangeLock::Guard guard(ordering_, range);
    co_await guard.wait();
    if constexpr (std::is_same_v<Rpc, fs::Append>) {
      request.known_size = inode_->attributes().size;
      request.known_ctime = inode_->attributes().ctime;
    }
    bool empties = false;
    if constexpr (std::is_same_v<Rpc, fs::SetAttributes>) empties = request.changes.size == 0;
    const fs::GroupConnection::Allowed allowed = [this, fence] { return fence == fence_; };
    auto sending = deliver<Rpc>(std::move(request), allowed);
    auto changed = co_await sending;
    if constexpr (std::is_same_v<Rpc, fs::SetAttributes>) data_.forget();
    note_outcome(changed, empties);
    if (changed) own.succeeded();
    co_return changed;
  }

  template <class Rpc>
  Task<Result<fs::Changed>> deliver(typename Rpc::Request request, FileData::Allowed allowed) {
    if constexpr (std::is_same_v<Rpc, fs::Write>) {
      return data_.write(std::move(request), std::move(allowed));
    } else {
      return data_.home().call<Rpc>(std::move(request), std::move(allowed));
    }
  }

  [[nodiscard]] bool holding() const { return extent_ || deferred_; }
  [[nodiscard]] Result<> check(Cursor cursor) const;
  [[nodiscard]] bool has_room() const;
  void gather(uint64_t offset, const Buffer& data, bool drops_set_id);
  void start(fs::Write::Request request, size_t memory_bytes);
  Task<> finish(std::shared_ptr<Writer> self, fs::Write::Request request, size_t memory_bytes);
  void note_outcome(const Result<fs::Changed>& changed, bool empties);
  void note_verifier(fs::GroupVerifier now);
  /// Whether a group has announced that it may have lost some of the unsynced writes.
  bool hears_of_loss();
  void note_failure(Error error);

  Writers& writers_;
  const Context& context_;
  const InodeRef inode_;
  FileData data_;

  std::optional<Extent> extent_;
  std::optional<fs::AttributeChanges> deferred_;
  Timer submit_timer_;
  bool just_created_ = false;
  RangeLock ordering_;
  uint64_t promised_size_ = 0;
  uint64_t stream_end_ = 0;  // Of the last write, to tell a stream from scattered writes.
  bool sending_large_ = false;
  uint64_t changes_begun_ = 0;
  uint64_t changes_done_ = 0;
  Error failure_;
  uint64_t failures_ = 0;
  uint64_t fence_ = 0;
};

/// The Writers that exist, and the memory that they share.
class Writers : Immovable {
 public:
  /// Data that is written behind, whether held back or under way. A wider RDMA window raises it.
  static constexpr size_t kMaxBytes = size_t{32} << 20;
  /// Files with a failure that no fsync has reported.
  static constexpr size_t kMaxUnreported = 1 << 20;

  explicit Writers(const Context& context) : context_(context), freed_(context.loop) {}

  /// It lives for as long as somebody holds it or it has changes under way.
  std::shared_ptr<Writer> of(const InodeRef& inode);
  [[nodiscard]] std::shared_ptr<Writer> find(FileId id) const;

  Task<> drain(FileId id);
  Task<> drain_all();

  /// Sends what is being held back, and returns whether the bricks have answered everything.
  bool settle();
  [[nodiscard]] std::vector<SavedFailure> save() const;
  void restore(const std::vector<SavedFailure>& unreported);

  /// This client has changed the directory's names, which its next fsync must answer for.
  void note_names_changed(Inode& directory);
  /// For a file that is gone.
  void forget(FileId id) { unreported_.erase(id); }

 private:
  friend class Writer;

  void keep_unreported(FileId id, int code);

  const Context& context_;
  std::unordered_map<FileId, Writer*> writers_;
  /// The errnos that no fsync has reported. They outlast the file's closing, and its inode.
  std::unordered_map<FileId, int> unreported_;
  size_t sent_bytes_ = 0;
  size_t held_bytes_ = 0;
  Condition freed_;
};

}  // namespace rdmafs::client
