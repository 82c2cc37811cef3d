#pragma once

#include <map>

#include "fs/cluster/group_connection.h"
#include "fs/cluster/per_file_locks.h"

namespace rdmafs::client {

/// See VolumeConnection::home().
using Homes = std::function<fs::GroupConnection&(fs::GroupIndex)>;

/// Numbers the openings of files. Closed ones are released on the brick in batches, in the
/// background. An opening under a delegation is *unreported*: the brick hears of it only if the
/// file may be about to lose its name.
class HandlePool : Immovable {
 public:
  HandlePool(Loop& loop, Homes homes)
      : homes_(std::move(homes)),
        reporting_(loop),
        timer_(loop, [this] { flush(); }),
        releases_(loop) {}

  fs::Handle take() { return ++last_; }
  fs::Handle take_unreported(fs::FileId file);
  /// Whether the file has such openings, or their report is under way.
  [[nodiscard]] bool is_unreported(fs::FileId file) const;
  /// Returns once the brick knows of every opening of the file.
  Task<> report(fs::FileId file);

  /// Begins to tell the brick of every opening and closing.
  void settle();
  [[nodiscard]] bool is_settled() const {
    return unreported_.empty() && reports_.use_count() == 1 && batches_.empty() &&
           releases_.empty();
  }
  [[nodiscard]] fs::Handle last() const { return last_; }
  void number_from(fs::Handle last) { last_ = last; }

  /// For a handle from take().
  void release_at(fs::GroupIndex home, fs::Handle handle);
  /// For any handle.
  Task<> release(fs::FileId file, fs::Handle handle);

  /// Sends the batches now, so that a removal that follows finds the file closed.
  void flush();

 private:
  Task<> send(fs::GroupIndex home, fs::Release::Request request);

  const Homes homes_;
  fs::Handle last_ = 0;
  /// With the binding in which each was opened. Any later one has reclaimed it.
  std::map<std::pair<fs::FileId, fs::Handle>, uint64_t> unreported_;
  fs::PerFileLocks reporting_;
  /// Each report under way has a copy.
  const std::shared_ptr<void> reports_ = std::make_shared<bool>();
  std::map<fs::GroupIndex, fs::Release::Request> batches_;
  Timer timer_;
  Scope releases_;
};

}  // namespace rdmafs::client
