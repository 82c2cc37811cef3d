#pragma once

#include <set>

#include "client/fuse/libfuse.h"
#include "net/wait.h"

namespace rdmafs::client::fuse {

/// The reads under way that fill the kernel's cache.
///
/// If another client has shortened a file, the kernel learns its size from the first such read that
/// comes back short, and ignores the others. Were that one wholly past the end, the kernel would
/// show zeros up to it. So an empty reply must wait for the reads below it.
class CachedReads : Immovable {
  using Places = std::multiset<std::pair<fuse_ino_t, off_t>>;

 public:
  explicit CachedReads(Loop& loop) : answered_(loop) {}

  /// One read, from its arrival to its reply.
  class Read : Immovable {
   public:
    Read(CachedReads& all, fuse_ino_t node, off_t offset)
        : all_(all), place_(all.places_.emplace(node, offset)) {}
    ~Read() {
      all_.places_.erase(place_);
      all_.answered_.notify_all();
    }

    Task<> wait_for_those_below() {
      while (*all_.places_.lower_bound({place_->first, 0}) != *place_)
        co_await all_.answered_.wait();
    }

   private:
    CachedReads& all_;
    Places::iterator place_;
  };

 private:
  Places places_;
  Condition answered_;
};

}  // namespace rdmafs::client::fuse
