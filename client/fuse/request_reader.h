#pragma once

#include <functional>
#include <memory>

#include "net/base/buffer.h"
#include "net/loop/scope.h"

namespace rdmafs::client::fuse {

/// Reads the kernel's requests from /dev/fuse, and hands them over in the kernel's order.
///
/// Reading a write copies its data, and nothing tells what the next request is before it is read.
/// So this guesses. Copy threads do the reading after a bulk write, and after a file is opened for
/// writing unless the last write was small. A run of small requests gives it back to the loop.
class RequestReader : Immovable {
 public:
  struct Hooks {
    /// Memory to read requests into, so that a write's data lands where it can be sent from.
    std::function<Buffer(size_t)> allocate;
    /// It may keep a part of the request.
    std::function<void(const Buffer& request)> handle;
    /// Somebody else has unmounted.
    std::function<void()> unmounted;
  };

  RequestReader(Loop& loop, int fd, Hooks hooks);

  Result<> start();
  /// Leaves further requests with the kernel, until start().
  Task<> stop();

 private:
  struct Reading;

  Reading prepare();
  void read_on_loop();
  Task<> read_on_copy_threads();
  Task<> read_side_by_side(std::vector<Reading>* readings);
  /// Returns false if no more is to be read for now.
  bool conclude(Reading reading);
  void update_guess(const Buffer& request);

  Loop& loop_;
  const int fd_;
  const Hooks hooks_;
  /// Null while copy threads are reading.
  std::unique_ptr<Watch> watch_;
  Buffer spare_;
  bool last_write_was_small_ = false;
  /// How many more small requests the copy threads will read.
  int patience_ = 0;
  bool is_stopped_ = false;
  bool has_ended_ = false;
  Scope reading_;
};

}  // namespace rdmafs::client::fuse
