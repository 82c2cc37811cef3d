#pragma once

#include <algorithm>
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
  struct Saved {
    Key current;
    std::optional<Key> next;
    Key from_file;
    /// The fingerprints of the volume keys that rotations have replaced.
    std::vector<Token> replaced;

    static auto fields(auto& m) { return std::tie(m.current, m.next, m.from_file, m.replaced); }
  };

  /// If the key came from a file, read_file() reads that.
  Keyring(const Key& key) : keys_(std::make_shared<Saved>(Saved{key, std::nullopt, key})) {}
  explicit Keyring(Saved keys) : keys_(std::make_shared<Saved>(std::move(keys))) {}
  [[nodiscard]] const Saved& save() const { return *keys_; }

  [[nodiscard]] const Key& current() const { return keys_->current; }
  [[nodiscard]] const std::optional<Key>& next() const { return keys_->next; }
  /// The last key from the file that was put to use.
  [[nodiscard]] const Key& from_file() const { return keys_->from_file; }

  void set_next(std::optional<Key> key) const { keys_->next = std::move(key); }
  /// For a key that a rotation has put in force. The one before it is never used again, since
  /// whoever has stolen that could pose as a brick.
  void rotate_to(const Key& key) const;

  /// The key that the file has now, if that is a new one and so worth trying.
  [[nodiscard]] Task<std::optional<Key>> read_file(Loop& loop) const;
  /// Call once a brick has accepted that key.
  void take_from_file(const Key& key) const { keys_->current = keys_->from_file = key; }

 private:
  [[nodiscard]] bool was_replaced(const Key& key) const {
    return std::ranges::count(keys_->replaced, key.identity().volume_key) != 0;
  }

  std::shared_ptr<Saved> keys_;
};

}  // namespace rdmafs
