#include "fs/replica/election/founder_key.h"

#include "net/loop/jobs.h"

namespace rdmafs::fs {
namespace {

constexpr Duration kAnswerLimit = 10s;

class FounderKey final : public EtcdKey {
 public:
  FounderKey(Loop& loop, Store& store, const Network& network, std::string name)
      : loop_(loop), store_(store), network_(network), name_(std::move(name)) {}

  Task<Result<Value>> read(Access /*access*/) override { return ask({name_}); }
  Task<Result<Value>> swap(Access /*access*/, Value expected, std::string wanted) override {
    return ask({name_, std::move(expected), std::move(wanted)});
  }
  Task<Result<>> check_cluster(Access /*access*/, bool /*needs_all*/) override { co_return {}; }
  void prefer_another_member() override {}

 private:
  Task<Result<Value>> ask(SwapView::Request request) {
    const Group group = store_.directory->own_group();
    if (!group.keeps_own_view) co_return fail(ECANCELED, "the replacement is over");
    const Member& founder = *group.find(group.founder);
    const auto job = [&store = store_, request] { return store.view_file.handle(request); };
    auto asking = founder.id == store_.directory->id() ? offload(loop_, JobClass::kSync, job)
                                                       : call(founder, request);
    const auto answer = co_await within(loop_, kAnswerLimit, std::move(asking));
    const auto reply = answer.value_or(fail(ETIMEDOUT));
    if (reply) co_return reply->value;
    co_return fail(reply.code(), "{} must run until it has been replaced, but it fails: {}",
                   founder.address.text(), reply.error().text());
  }

  Task<Result<SwapView::Reply>> call(Member founder, SwapView::Request request) {
    BrickConnection connection(loop_, network_, founder, {loop_.token()});
    const auto opened = co_await connection.open();
    if (!opened) co_return propagate(opened);
    connection.start([](const Greeting& /*greeting*/) { return LinkPolicy(); });
    auto reply = co_await connection.call<SwapView>(request);
    co_await connection.close();
    co_return reply;
  }

  Loop& loop_;
  Store& store_;
  const Network& network_;
  const std::string name_;
};

}  // namespace

OpenEtcdKey keys_on_founder(Store& store, const Network& network) {
  return [&store, &network](Loop& loop, std::string name) -> std::unique_ptr<EtcdKey> {
    return std::make_unique<FounderKey>(loop, store, network, std::move(name));
  };
}

}  // namespace rdmafs::fs
