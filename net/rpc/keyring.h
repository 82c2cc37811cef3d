#pragma once

#include <memory>
#include <vector>

#include "net/loop/loop.h"
#include "net/loop/task.h"
#include "net/rpc/key.h"

namespace rdmafs {

/// The keys with which a process joins bricks: the one in use, and the one that a rotation is about
/// to put in its place. Copies share their keys, so all sessions of a process move on together.
class Keyring {
 public:
  /// If the key came from a file, reload() reads that.
  Keyring(const Key& key) : keys_(std::make_shared<Keys>(Keys{key, std::nullopt, key})) {}

  [[nodiscard]] const Key& current() const { return keys_->current; }
  [[nodiscard]] const std::optional<Key>& next() const { return keys_->next; }
  /// As it was last read from its file.
  [[nodiscard]] const Key& original() const { return keys_->original; }

  /// Replaces the current key for good, since whoever has stolen that could pose as a brick.
  void set_current(const Key& key) const;
  void set_next(std::optional<Key> key) const { keys_->next = std::move(key); }

  /// Reads the file again. If it has another key than before, that becomes the current one.
  Task<bool> reload(Loop& loop) const;

 private:
  struct Keys {
    Key current;
    std::optional<Key> next;
    Key original;
  };

  std::shared_ptr<Keys> keys_;
};

}  // namespace rdmafs
