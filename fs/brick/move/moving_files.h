#pragma once

#include <unordered_map>

#include "fs/brick/move/range_set.h"
#include "fs/protocol/rpcs.h"

namespace rdmafs::fs {

/// What clients have done to a file's bytes.
struct FileChanges {
  RangeSet written;
  /// Punched or zeroed.
  RangeSet cleared;
  /// The least size that was set.
  uint64_t cut_at = UINT64_MAX;
  /// There has been a change, perhaps only to attributes or at the end of the file.
  bool any = false;
};

/// Where clients' changes meet the moves of their files. Every acknowledged change passes through
/// the file's home, if only as a Commit. So a move can learn here what it must copy again, and hold
/// changes back for its last step, without fencing the old objects first.
class MovingFiles : Immovable {
 public:
  /// One request's change to a file.
  class Change : Immovable {
   public:
    template <class Request>
    Change(MovingFiles& all, const Request& request) : all_(all) {
      if constexpr (requires { request.file; }) describe(request);
      admit();
    }
    ~Change();

    [[nodiscard]] bool may_run() const { return is_admitted_ || file_ == FileId::kNone; }
    /// Waits for that. Fails if the term ends.
    Task<Result<>> wait();

   private:
    template <class Request>
    void describe(const Request& request) {
      if (!is_object(request.file)) file_ = request.file;
      if constexpr (requires { request.size_bytes; }) {
        range_ = {request.offset, request.offset + request.size_bytes};
      } else if constexpr (requires { request.offset; }) {
        range_ = {request.offset, request.offset + request.payload.size()};
      }
      if constexpr (requires { request.changes; }) size_ = request.changes.size;
      if constexpr (requires { request.then; }) size_ = request.then ? request.then->size : size_;
      clears_ = std::is_same_v<Request, Allocate::Request>;
    }
    void admit();
    void add_to(FileChanges& changes) const;

    MovingFiles& all_;
    FileId file_ = FileId::kNone;
    Range range_{0, 0};
    bool clears_ = false;
    std::optional<uint64_t> size_;
    bool is_admitted_ = false;
  };

  /// Collects the changes to one file that end while it exists. A file has one at a time.
  class Watch : Immovable {
   public:
    Watch(MovingFiles& all, FileId file);
    ~Watch();

    [[nodiscard]] FileId file() const { return file_; }
    [[nodiscard]] const FileChanges& changes() const { return changes_; }
    FileChanges take() { return std::exchange(changes_, {}); }

   private:
    friend class MovingFiles;

    MovingFiles& all_;
    const FileId file_;
    FileChanges changes_;
  };

  /// No new change to a watched file begins while this exists.
  class Hold : Immovable {
   public:
    explicit Hold(Watch& watch);
    ~Hold();

    /// Returns once those that had begun have ended.
    Task<> wait();

   private:
    MovingFiles& all_;
    const FileId file_;
  };

  explicit MovingFiles(Loop& loop) : changed_(loop) {}

  [[nodiscard]] bool is_watched(FileId file) const {
    const auto found = files_.find(file);
    return found != files_.end() && found->second.watch != nullptr;
  }
  /// Call before cancelling moves. The files that are held now take no more changes, since their
  /// layouts may yet be switched.
  void close();

 private:
  struct Entry {
    uint32_t running = 0;
    Watch* watch = nullptr;
    bool is_held = false;
  };

  void forget_if_idle(FileId file);

  std::unordered_map<FileId, Entry> files_;
  bool is_closed_ = false;
  Condition changed_;
};

}  // namespace rdmafs::fs
