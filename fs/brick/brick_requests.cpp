// The handlers of the RPCs that go To::kAnyBrick.

#include "fs/brick/brick.h"
#include "fs/replica/heal/heal_scan.h"

namespace rdmafs::fs {

Task<Result<Describe::Reply>> Brick::handle(const Peer& peer, Describe::Request request) {
  Describe::Report report{greeting(peer.level()), member_status(), directory().path()};
  report.run = run_;
  report.move = move_progress();
  report.trash = trash_totals();
  if (const auto left = store_->freeze.time_left())
    report.frozen_seconds = std::chrono::ceil<std::chrono::seconds>(*left).count();
  if (request.with_disk) {
    report.scrub = scrub_status();
    const auto job = [&store = *store_] {
      return std::pair(store.handle(GetSpace::Request()),
                       store.directory->holds_files().value_or(true));
    };
    const auto found = co_await offload(loop_, JobClass::kRead, job);
    if (found.first) report.space = *found.first;
    report.holds_files = found.second;
  }
  co_return Bytes{{}, Buffer::copy_of(encode(report))};
}

Task<Result<Adopt::Reply>> Brick::handle(Adopt::Request request) {
  const bool was_blank = !definition_;
  const auto job = [&store = *store_, request] { return store.handle(request); };
  auto adopted = co_await offload(loop_, JobClass::kChange, job);
  if (!adopted) loop_.log().warn("refused a place in a volume: {}", adopted.error().text());
  review();
  if (was_blank && definition_) {
    loop_.log().info("joined group {} of the volume '{}'", *definition_->group_of(directory().id()),
                     definition_->name);
  }
  co_return adopted;
}

Task<Result<Promote::Reply>> Brick::handle(Promote::Request request) {
  if (!replica_) co_return fail(EINVAL, "it has no mirrors, so there is nothing to promote");
  const auto promoted = co_await replica_->promote(request.epoch);
  co_return as_reply(promoted);
}

Task<Result<Distrust::Reply>> Brick::handle(Distrust::Request /*request*/) {
  if (!replica_) co_return fail(EINVAL, "it has no mirrors to be rebuilt from");
  const auto marked = co_await replica_->distrust();
  co_return as_reply(marked);
}

Task<Result<AuditCopy::Reply>> Brick::handle(AuditCopy::Request request) {
  const auto job = [&store = *store_, request] {
    return store.handle(Audit::Request{request.directory, request.position});
  };
  return offload(loop_, JobClass::kRead, job);
}

Task<Result<ListCopy::Reply>> Brick::handle(ListCopy::Request request) {
  const auto job = [&store = *store_, request] { return store.handle(request); };
  return offload(loop_, JobClass::kRead, job);
}

Task<Result<CheckEtcd::Reply>> Brick::handle(CheckEtcd::Request request) {
  const Definition unknown{.id = loop_.token(), .etcd = std::move(request.urls)};
  if (auto sound = check_etcd_urls(unknown.etcd); !sound) co_return propagate(sound);
  ViewStore views(loop_, seams_.open_etcd_key, unknown, 0);
  views.configure(unknown, options_);
  const auto checked = co_await views.check_cluster();
  if (checked.is(kSplitEtcd)) co_return propagate(checked);
  if (!request.must_answer) co_return Empty();
  const auto view = co_await views.read();
  co_return as_reply(without_value(view));
}

Task<Result<SwapView::Reply>> Brick::handle(SwapView::Request request) {
  const auto job = [&store = *store_, request = std::move(request)] {
    return store.view_file.handle(request);
  };
  return offload(loop_, JobClass::kSync, job);
}

Task<Result<Fingerprint::Reply>> Brick::handle(Fingerprint::Request request) {
  const auto job = [&store = *store_, request = std::move(request)] {
    return fingerprint(store, request);
  };
  return offload(loop_, JobClass::kRead, job);
}

Task<Result<StartScrub::Reply>> Brick::handle(StartScrub::Request /*request*/) {
  const auto started = co_await scrubber_.start();
  co_return as_reply(started);
}

Task<Result<CheckFile::Reply>> Brick::handle(CheckFile::Request request) {
  co_await scrubber_.check_now(request.file);
  co_return Empty();
}

Task<Result<SetFreeze::Reply>> Brick::handle(SetFreeze::Request request) {
  using Step = SetFreeze::Step;
  if (request.step > Step::kLook ||
      std::chrono::milliseconds(request.limit_ms) > SetFreeze::kLongest)
    co_return fail(EINVAL);
  const auto job = [&store = *store_, request]() -> Result<SetFreeze::Reply> {
    const SetFreeze::Reply reply{store.freeze.take_step(request)};
    const auto synced = request.step == Step::kSeal ? store.sync() : Result<>();
    return synced ? Result<SetFreeze::Reply>(reply) : propagate(synced);
  };
  auto reply = co_await offload(loop_, JobClass::kSync, job);
  if (request.step == Step::kHold)
    loop_.log().info("frozen: changes wait for up to {} s", request.limit_ms / 1000);
  if (reply && request.step == Step::kThaw && reply->before != SetFreeze::State::kThawed)
    loop_.log().info("thawed");
  co_return reply;
}

}  // namespace rdmafs::fs
