#pragma once

#include "fs/group_connection.h"

namespace rdmafs::client {

/// Hands out handles, and gives them back to the brick in batches that nobody waits for.
class HandlePool : Immovable {
 public:
  HandlePool(Loop& loop, fs::GroupConnection& tree)
      : tree_(tree), timer_(loop, [this] { flush(); }), releases_(loop) {}

  fs::Handle take() { return ++last_; }
  void release(fs::Handle handle);

  /// Sends the batch now, so that a removal that follows finds the file closed.
  void flush();

 private:
  Task<> send(fs::Release::Request request);

  fs::GroupConnection& tree_;
  fs::Handle last_ = 0;
  fs::Release::Request batch_;
  Timer timer_;
  Scope releases_;
};

}  // namespace rdmafs::client
