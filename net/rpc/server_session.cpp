#include "net/rpc/server_session.h"

#include "net/link/sealed_link.h"
#include "net/rpc/probe.h"

namespace rdmafs {
namespace {

/// A dead client's links, and the memory that they pin, go well before its session does.
constexpr Duration kClientRdmaSilenceLimit = 6s;
constexpr Duration kClientTcpSilenceLimit = 15s;
/// Of a host, in Linux.
constexpr size_t kLongestName = 64;

}  // namespace

void ServerSession::Path::abort(const char* why) const {
  if (const auto alive = link.lock()) alive->abort({ECONNABORTED, why});
}

void ServerSession::Path::send(const Frame& frame) const {
  if (const auto alive = link.lock()) alive->send(frame);
}

bool ServerSession::Path::tick(Duration silence_limit) {
  const auto alive = link.lock();
  if (!alive) return false;
  const Duration silence = idle.tick(*alive);
  if (silence >= silence_limit) abort("it went silent");
  return silence == 0s;
}

ServerSession::ServerSession(Loop& loop, Service& service, const Join& join, Duration lease,
                             MakeOffer make_offer)
    : loop_(loop),
      service_(service),
      client_(join.client),
      token_(loop.token()),
      lease_(lease),
      make_offer_(std::move(make_offer)),
      report_{.host = join.host.substr(0, kLongestName), .has_named_volume = !join.volume.empty()},
      goodbye_(loop),
      offering_(loop),
      readers_(loop),
      requests_(loop) {
  note_software(join);
}

void ServerSession::note_software(const Join& join) {
  level_ = join.level;
  report_.version = join.version.substr(0, kLongestName);
}

void ServerSession::attach_tcp(LinkPtr link, const KeyIdentity& key) {
  if (key != key_ || link->is_encrypted() != report_.is_encrypted) disconnect();
  key_ = key;
  report_.is_encrypted = link->is_encrypted();
  address_ = link->peer();
  attach(tcp_, std::move(link));
  if (!ending_) service_.attached(*this);
}

void ServerSession::attach_rdma(uint8_t rail, LinkPtr link) {
  if (const auto offer = std::exchange(offer_, std::nullopt))
    attach(rails_.at(rail), seal(loop_, std::move(link), offer->secret, LinkEnd::kAccepted));
}

void ServerSession::disconnect() {
  constexpr const char* kWhy = "the client must prove its key again";
  ++disconnections_;
  offering_.cancel();
  offer_.reset();
  tcp_.abort(kWhy);
  for (const Path& rail : rails_) rail.abort(kWhy);
}

void ServerSession::attach(Path& path, LinkPtr link) {
  if (ending_) return;
  path.abort("another has replaced it");
  std::shared_ptr<Link> shared = std::move(link);
  path = {.link = shared};
  silence_ = {};
  readers_.spawn(read(std::move(shared)));
}

Task<> ServerSession::run() {
  while (!said_goodbye_ && !departure_ && silence_ < lease_) {
    const TimePoint next_tick = loop_.now() + IdleTimer::kTick;
    co_await goodbye_.wait_until(next_tick);
    bool heard = tcp_.tick(kClientTcpSilenceLimit);
    for (Path& rail : rails_) heard |= rail.tick(kClientRdmaSilenceLimit);
    silence_ = heard ? Duration::zero() : silence_ + IdleTimer::kTick;
  }
  if (!said_goodbye_ && !departure_) {
    loop_.log().warn("the client at {} was silent for its whole lease; freeing what it held",
                     address_.text());
  }
  readers_.cancel();
  co_await drain();
  if (departure_) {
    const Duration rest = *departure_ - loop_.now();
    co_await sleep_for(loop_, rest);
  }
  co_await service_.depart(*this);
}

void ServerSession::evict(Duration quiet) {
  if (std::exchange(ending_, true)) return;
  departure_ = loop_.now() + quiet;
  goodbye_.notify_all();
}

Task<> ServerSession::drain() {
  ending_ = true;
  offering_.cancel();
  return requests_.join();
}

void ServerSession::notify(Frame notice) {
  // The client may be only probing an RDMA link, or have lost any link without our knowing.
  tcp_.send(notice);
  for (const Path& rail : rails_) rail.send(notice);
}

Buffer ServerSession::allocate(uint16_t slot, size_t size) {
  const auto link = slots_.at(slot).reply_to.lock();
  return link ? link->allocate(size) : Buffer::allocate(size);
}

Task<> ServerSession::read(std::shared_ptr<Link> link) {
  std::array<Copying, kMaxSlots> hashing;
  Result<> taken;
  const auto is_current = [this, before = disconnections_] { return disconnections_ == before; };
  const auto take = [&](ReceivedRequest received, PayloadHash hash) {
    if (hash != received.due) return report_damage(*link);
    if (taken && is_current()) taken = handle_request(link, std::move(received));
    if (!taken) link->abort(taken.error());
  };
  while (true) {
    auto frame = co_await link->receive();
    if (!taken) break;
    if (!is_current()) co_return;
    if (!frame) {
      loop_.log().debug("closed a link to {}: {}", link->peer().text(), frame.error().text());
      co_return;
    }
    if (frame->kind == FrameKind::kNotice) {
      handle_notice(*link, *frame);
      continue;
    }
    const Buffer payload = frame->payload;
    loop_.stats().traffic(link->is_rdma()).received_bytes += payload.size();
    auto parsed = parse_request(std::move(*frame));
    if (!parsed) {
      taken = propagate(parsed);
      break;
    }
    Copying& of_slot = hashing.at(parsed->request.slot);
    const bool has_checksum = parsed->due.has_value();
    with_hash(loop_, of_slot, payload, has_checksum,
              [&take, received = std::move(*parsed)](PayloadHash hash) mutable {
                take(std::move(received), hash);
              });
  }
  loop_.log().warn("dropping a link to {}: {}", link->peer().text(), taken.error().text());
}

void ServerSession::handle_notice(Link& link, const Frame& frame) {
  if (notice_in<Ping>(frame)) {
    link.send(notice_frame(Pong{}));
  } else if (notice_in<Goodbye>(frame)) {
    said_goodbye_ = true;
    goodbye_.notify_all();
  } else if (const auto wanted = notice_in<RdmaWanted>(frame)) {
    if (wanted->rail >= kMaxRails || ending_) return;
    rails_.at(wanted->rail).abort("the client has given it up");
    rdma_wanted_ = wanted;
    if (offering_.empty()) offering_.spawn(send_offers());
  } else if (!departure_) {
    service_.notice(*this, frame);
  }
}

Task<> ServerSession::send_offers() {
  while (const auto wanted = std::exchange(rdma_wanted_, std::nullopt)) {
    RdmaOffer offer = co_await make_offer_(wanted->rail);
    offer.number = wanted->number;
    const auto tcp = tcp_.link.lock();
    offer_.reset();
    if (!tcp) continue;
    offer.secret = tcp->secret_for(offer.ticket);
    tcp->send(notice_frame(offer));
    offer_ = std::move(offer);
  }
}

void ServerSession::report_damage(Link& link) {
  ++loop_.stats().damaged_messages;
  loop_.log().warn("on the {} link from {}, {}", link.is_rdma() ? "RDMA" : "TCP", address_.text(),
                   kDamagedInTransit);
  link.send(notice_frame(Damaged{}));
}

Result<> ServerSession::handle_request(const std::shared_ptr<Link>& link,
                                       ReceivedRequest received) {
  const uint16_t index = received.request.slot;
  const RequestHeader& header = received.header;
  if (header.sequence == 0) {
    if (header.rpc != Echo::kId) return malformed();
    link->send(reply_frame(index, 0, answer_echo(*link, received.request)));
    return {};
  }

  Slot& slot = slots_.at(index);
  const bool stale =
      std::tie(header.sequence, header.attempt) <= std::tie(slot.sequence, slot.attempt);
  if (stale || ending_) return {};
  if (header.sequence == slot.sequence) {
    // A client resends only what was on a link that it has closed. Fence that link here too.
    const auto old = slot.reply_to.lock();
    if (old && old != link) old->abort({ECONNABORTED, "the client has moved off it"});
  } else if (slot.running) {
    return fail(EPROTO, "the client reused a slot before its reply");
  }
  slot.sequence = header.sequence;
  slot.attempt = header.attempt;
  slot.reply_to = link;
  report_.uses_rdma = link->is_rdma();
  slot.wants_checksum = header.checksum.has_value();

  if (const Result<Packed>* kept = replies_.find(index, slot.sequence)) {
    PayloadHash hash;
    if (*kept && slot.wants_checksum) hash = hash_of((*kept)->payload);
    link->send(reply_frame(index, slot.sequence, *kept, hash));
  } else if (!slot.running) {
    requests_.spawn(execute(index, std::move(received.request)));
  }
  return {};
}

Task<> ServerSession::execute(uint16_t index, PackedRequest request) {
  Slot& slot = slots_[index];
  const uint16_t rpc = request.rpc;
  const size_t capacity = request.reply_capacity;
  Result<Packed> outcome;
  slot.running = true;
  ++report_.requests;
  report_.written_bytes += request.payload.size();
  if (rpc == Echo::kId) {
    outcome = answer_echo(*slot.reply_to.lock(), request);
  } else {
    const BulkWork bulk(loop_, request.payload.size() + capacity);
    auto served = co_await service_.serve(*this, std::move(request));
    outcome = std::move(served);
  }
  if (outcome && outcome->payload.size() > capacity) outcome = fail(EMSGSIZE);
  PayloadHash hash;
  if (outcome && slot.wants_checksum) {
    const auto work = [&] { hash = hash_of(outcome->payload); };
    co_await copy_payload(loop_, outcome->payload.size(), work);
  }
  slot.running = false;
  if (outcome) report_.read_bytes += outcome->payload.size();

  if (const auto link = slot.reply_to.lock()) {
    if (outcome) loop_.stats().traffic(link->is_rdma()).sent_bytes += outcome->payload.size();
    link->send(reply_frame(index, slot.sequence, outcome, hash));
  }
  if (rpc == Echo::kId || service_.is_repeatable(rpc)) co_return;
  // A copy, so that a kept reply holds none of a link's registered memory.
  if (outcome) outcome->payload = Buffer::copy_of(outcome->payload.view());
  replies_.keep(index, slot.sequence, std::move(outcome));
}

}  // namespace rdmafs
