#include "fs/cluster/brick_connection.h"
#include "net/loop/backoff.h"

namespace rdmafs::fs {

LinkPolicy Network::policy(const Options& options) const {
  const bool wanted = options.transport == Transport::kRdma && rdma;
  return {wanted ? rdma(options) : nullptr, options.fallback, options.compression,
          options.checksums, options.encryption};
}

BrickConnection::BrickConnection(Loop& loop, const Network& network, Member member,
                                 const Join& join, Hooks hooks)
    : loop_(loop),
      member_(std::move(member)),
      hooks_(std::move(hooks)),
      judged_(loop),
      session_(loop, network.tcp, member_.address, network.keys,
               Join{join.client, join.volume, kNewestLevel, network.host, RDMAFS_VERSION,
                    join.first_sequence},
               {.greeted = [this](const std::string& bytes) { return take_greeting(bytes); },
                .forgotten =
                    [this] {
                      ++session_number_;
                      tell();
                    },
                .notice = [this](const Frame& frame) { take_notice(frame); },
                .must_encrypt = [&network] { return network.requires_encryption; }}),
      establisher_(loop) {}

Task<Result<>> BrickConnection::open() {
  auto opened = co_await session_.open();
  opened_ = opened.has_value();
  co_return opened;
}

void BrickConnection::start(std::function<LinkPolicy(const Greeting&)> policy) {
  policy_ = std::move(policy);
  establisher_.spawn(establish());
}

void BrickConnection::apply_policy() {
  if (opened_ && policy_) session_.set_policy(policy_(*greeting_));
}

Task<> BrickConnection::establish() {
  for (Backoff backoff(loop_, 20ms, 500ms); !opened_;) {
    const auto opened = co_await open();
    if (opened) break;
    if (std::exchange(trouble_, opened.error().text()) != trouble_) {
      loop_.log().warn("waiting for {}: {}", member_.address.text(), trouble_);
    }
    verdict_.emplace();
    judged_.notify_all();
    co_await backoff.pause();
  }
  if (!trouble_.empty()) loop_.log().info("connected to {}", member_.address.text());
  apply_policy();
  auto settled = co_await session_.settle();
  verdict_ = std::move(settled);
  judged_.notify_all();
  tell();
}

Task<Result<>> BrickConnection::settle() {
  // A host that is off, or a brick that is stopped, takes seconds to fail an attempt.
  const TimePoint deadline = loop_.now() + 1s;
  while (!verdict_ && !opened_ && loop_.now() < deadline) co_await judged_.wait_until(deadline);
  while (!verdict_ && opened_) co_await judged_.wait();
  co_return verdict_.value_or(Result<>());
}

Task<Result<Packed>> BrickConnection::call(PackedRequest request) {
  auto outcome = co_await session_.call(std::move(request));
  if (!outcome) co_return fail(from_wire(outcome.error()));
  co_return outcome;
}

Task<> BrickConnection::close() {
  establisher_.cancel();
  policy_ = nullptr;
  return session_.close();
}

SessionStatus BrickConnection::status() const {
  SessionStatus status = session_.status();
  if (!opened_) {
    status.reason = trouble_.empty() ? "it has not answered yet; check that it runs" : trouble_;
  }
  return status;
}

Result<> BrickConnection::take_greeting(const std::string& bytes) {
  auto greeting = decode<Greeting>(bytes);
  if (!greeting) return propagate(greeting);
  if (greeting->definition && !greeting->definition->check()) return malformed();
  if (member_.id == Token()) member_.id = greeting->brick;
  if (member_.id != greeting->brick) {
    if (hooks_.met_other && greeting->definition) hooks_.met_other(*greeting->definition);
    return fail(ENODEV,
                "the brick at {} came back empty, or is another one; mount its disk and restart it",
                member_.address.text());
  }
  greeting_ = std::move(*greeting);
  apply_policy();
  tell();
  return {};
}

void BrickConnection::take_notice(const Frame& frame) {
  if (const auto news = notice_in<News>(frame)) {
    if (news->number <= greeting_->news.number) return;
    greeting_->news = *news;
    tell();
  } else if (hooks_.notice) {
    hooks_.notice(member_.id, frame);
  }
}

void BrickConnection::tell() const {
  if (hooks_.changed) hooks_.changed();
}

}  // namespace rdmafs::fs
