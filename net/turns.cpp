#include "net/turns.h"

#include <algorithm>

namespace rdmafs {

Turns::Turn::Turn(Turns& turns, Range range)
    : turns_(turns), place_(turns.line_.insert(turns.line_.end(), {turns.taken_++, range})) {}

Turns::Turn::~Turn() {
  turns_.line_.erase(place_);
  turns_.left_.notify_all();
}

Task<> Turns::wait_before(uint64_t number, Range range) {
  const auto is_ahead = [&](const Place& place) {
    return place.number < number && place.range.overlaps(range);
  };
  while (std::ranges::any_of(line_, is_ahead)) co_await left_.wait();
}

}  // namespace rdmafs
