#pragma once

#include <cstdint>
#include <list>

#include "net/wait.h"

namespace rdmafs {

/// Bytes from `begin` up to `end`. The default is all of them.
struct Range {
  uint64_t begin = 0;
  uint64_t end = UINT64_MAX;

  [[nodiscard]] bool overlaps(const Range& other) const {
    return begin < other.end && other.begin < end;
  }
};

/// A session runs its requests in any order. This puts back the order that matters: operations
/// whose ranges overlap take turns, first come first served, and the rest run side by side.
class Turns : Immovable {
  struct Place {
    uint64_t number;
    Range range;
  };

 public:
  /// A place in the line, held from construction to destruction.
  class Turn : Immovable {
   public:
    explicit Turn(Turns& turns, Range range = {});
    ~Turn();

    Task<> wait() { return turns_.wait_before(place_->number, place_->range); }

   private:
    Turns& turns_;
    std::list<Place>::iterator place_;
  };

  explicit Turns(Loop& loop) : left_(loop) {}

  /// Waits for those who are in line now, without holding up those who come later.
  Task<> wait_for_earlier(Range range = {}) { return wait_before(taken_, range); }

  [[nodiscard]] size_t size() const { return line_.size(); }
  [[nodiscard]] bool empty() const { return line_.empty(); }

 private:
  Task<> wait_before(uint64_t number, Range range);

  std::list<Place> line_;
  uint64_t taken_ = 0;
  Condition left_;
};

}  // namespace rdmafs
