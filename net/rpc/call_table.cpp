#include "net/rpc/call_table.h"

#include <algorithm>

namespace rdmafs {

void CallTable::Call::end(Result<Packed> result) {
  if (outcome) return;
  outcome.emplace(std::move(result));
  ended.notify_all();
}

CallTable::CallTable(Loop& loop, std::function<void(Link&)> damaged)
    : loop_(loop), damaged_(std::move(damaged)) {
  for (uint16_t index = kMaxSlots; index > 0; --index) free_.push_back(index - 1);
}

Task<Result<Packed>> CallTable::call(PackedRequest request) {
  constexpr size_t kLongestHeader = 32;
  if (!is_valid_frame(FrameKind::kRequest, 0, kLongestHeader + request.body.size(),
                      request.payload.size(), request.reply_capacity)) {
    co_return fail(EMSGSIZE);
  }
  const auto call = std::make_shared<Call>(loop_, std::move(request));
  waiting_.push_back(call);
  send_waiting();
  co_await call->ended.wait();
  co_return std::move(*call->outcome);
}

void CallTable::route_to(std::vector<Link*> links) {
  routes_ = std::move(links);
  if (routes_.empty()) return;
  for (uint16_t index = 0; index < kMaxSlots; ++index) {
    if (slots_[index].call && slots_[index].link == nullptr) send(index);
  }
  send_waiting();
}

void CallTable::recall_from(const Link* link) {
  std::erase(routes_, link);
  for (Slot& slot : slots_) {
    if (slot.link != link) continue;
    slot.link = nullptr;
    slot.hashing.cancel();
  }
}

void CallTable::complete(Link& from, Frame frame) {
  const uint16_t index = frame.slot;
  loop_.stats().traffic(from.is_rdma()).received_bytes += frame.payload.size();
  auto parsed = parse_reply(std::move(frame));
  if (!parsed) return from.abort(parsed.error());
  Slot& slot = slots_.at(index);
  if (slot.link != &from || slot.hashing.is_running()) return;
  const Buffer payload = parsed->outcome ? parsed->outcome->payload : Buffer();
  const bool has_checksum = parsed->due.has_value();
  with_hash(loop_, slot.hashing, payload, has_checksum,
            [this, &from, index, reply = std::move(*parsed)](PayloadHash hash) mutable {
              if (hash != reply.due) return damaged_(from);
              accept(from, index, std::move(reply));
            });
}

void CallTable::accept(Link& from, uint16_t index, ReceivedReply reply) {
  const Slot& slot = slots_[index];
  if (slot.sequence != reply.sequence) return;
  if (reply.outcome && reply.outcome->payload.size() > slot.call->request.reply_capacity) {
    return from.abort(malformed().value());
  }
  finish(index, std::move(reply.outcome));
  send_waiting();
}

void CallTable::fail_all() {
  for (uint16_t index = 0; index < kMaxSlots; ++index) {
    if (slots_[index].call) finish(index, fail(kMayHaveRun));
  }
  abandon();
}

void CallTable::abandon() {
  for (const Slot& slot : slots_) {
    if (slot.call) slot.call->end(fail(kMayHaveRun));
  }
  for (const auto& waiting : std::exchange(waiting_, {})) {
    if (const auto call = waiting.lock()) call->end(fail(kNeverSent));
  }
}

Link& CallTable::route_for(const PackedRequest& request) const {
  if (routes_.size() == 1) return *routes_.front();
  const auto owner =
      std::ranges::find_if(routes_, [&](const Link* link) { return link->owns(request.payload); });
  if (owner != routes_.end()) return **owner;
  const auto load_of = [this](const Link* link) {
    size_t bytes = 0;
    for (const Slot& slot : slots_) {
      if (slot.link != link) continue;
      bytes +=
          kMaxHeadBytes + slot.call->request.payload.size() + slot.call->request.reply_capacity;
    }
    return bytes;
  };
  return *std::ranges::min(routes_, {}, load_of);
}

void CallTable::send_waiting() {
  while (!routes_.empty() && !free_.empty() && !waiting_.empty()) {
    auto call = waiting_.front().lock();
    waiting_.pop_front();
    if (!call) continue;  // Cancelled.
    const uint16_t index = free_.back();
    free_.pop_back();
    slots_[index] = {.sequence = slots_[index].sequence + 1, .call = std::move(call)};
    ++calls_sent_;
    send(index);
  }
}

void CallTable::send(uint16_t index) {
  Slot& slot = slots_[index];
  Link& link = route_for(slot.call->request);
  slot.link = &link;
  loop_.stats().traffic(link.is_rdma()).sent_bytes += slot.call->request.payload.size();
  // An encrypted frame has a tag, which finds more than a checksum does.
  with_hash(
      loop_, slot.hashing, slot.call->request.payload, checksums_ && !link.is_encrypted(),
      [&slot, &link, index](PayloadHash hash) {
        link.send(request_frame(index, slot.sequence, ++slot.attempt, slot.call->request, hash));
      });
}

void CallTable::finish(uint16_t index, Result<Packed> outcome) {
  Slot& slot = slots_[index];
  std::exchange(slot.call, nullptr)->end(std::move(outcome));
  slot.link = nullptr;
  slot.hashing.cancel();
  free_.push_back(index);
}

}  // namespace rdmafs
