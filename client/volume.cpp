#include "client/volume.h"

#include <algorithm>

namespace rdmafs::client {
namespace {

constexpr Duration kFirstAnswerLimit = 10s;
constexpr Duration kCloseLimit = 5s;

Task<bool> drained(Writers& writers) {
  co_await writers.drain_all();
  co_return true;
}

}  // namespace

Volume::Volume(Loop& loop, Dialer& tcp, Config config)
    : config_(std::move(config)),
      inodes_(loop),
      brick_(loop, tcp, config_.address.brick, config_.key, {random_token(), config_.address.name},
             {.restore = [this] { return restore(); },
              .notice = [this](const Frame& frame) { locks_.handle_notice(frame); }}),
      handles_(loop, brick_),
      context_{loop, options_, brick_, inodes_, handles_, background_},
      writers_(context_),
      names_(context_, writers_),
      metadata_(context_, writers_),
      files_(context_, names_, writers_),
      locks_(context_, metadata_),
      lister_(context_),
      background_(loop) {}

Task<Result<>> Volume::connect() {
  auto opened = co_await brick_.open();
  if (!opened) co_return opened;
  options_ = fs::resolve_options(brick_.greeting().settings, config_.settings);
  inodes_.set_attribute_timeout(options_.attribute_timeout);

  LinkPolicy policy{.fallback = options_.fallback, .compression = options_.compression};
  if (options_.transport == fs::Transport::kRdma && config_.make_rdma_dialer) {
    policy.rdma = config_.make_rdma_dialer(options_);
  }
  auto started = co_await brick_.start(policy);
  if (!started) co_return started;

  auto search = find_top();
  auto found = co_await within(context_.loop, kFirstAnswerLimit, std::move(search));
  if (found) co_return std::move(*found);
  co_return fail(ETIMEDOUT,
                 "the brick at {} let us in but serves nothing; check its disk and its log",
                 config_.address.brick.text());
}

Task<Result<>> Volume::find_top() {
  const fs::GetAttributes::Request request{FileId::kRoot};
  const auto root = co_await brick_.call<fs::GetAttributes>(request);
  if (!root) co_return propagate(root, "cannot read the volume's top directory");
  InodeRef top = inodes_.intern(*root, context_.loop.now());
  for (const std::string& name : config_.address.subdirectory) {
    auto next = co_await names_.lookup(top, name);
    if (next && !S_ISDIR((*next)->attributes().mode)) next = fail(ENOTDIR);
    if (!next) {
      co_return fail(next.code(),
                     "cannot enter '{}' in the volume: {}; name a directory that exists", name,
                     next.error().text());
    }
    top = std::move(*next);
  }
  top_ = std::move(top);
  co_return {};
}

Task<> Volume::restore() {
  inodes_.expire_all();
  const auto kept = co_await reclaim();
  if (kept.code() != ENOLCK) co_return;
  locks_.lose_all();
  [[maybe_unused]] const auto without_locks = co_await reclaim();
}

// If the session is lost again meanwhile, so is this work, and restore() will run anew.
Task<Result<>> Volume::reclaim() {
  std::vector<fs::Reclaim::Item> items;
  locks_.list_held(items);
  files_.list_held(items);
  std::span rest(items);
  do {
    const auto batch = rest.first(std::min(rest.size(), fs::Reclaim::kMaxItems));
    rest = rest.subspan(batch.size());
    const std::string encoded = encode(std::vector(batch.begin(), batch.end()));
    const fs::Reclaim::Request request{rest.empty(), Buffer::copy_of(encoded)};
    const auto reply = co_await brick_.call_once<fs::Reclaim>(request);
    if (!reply) co_return propagate(reply);
  } while (!rest.empty());
  co_return {};
}

Task<Result<>> Volume::close() {
  std::optional<bool> done;
  do {
    auto draining = drained(writers_);
    const auto outcome = co_await within(context_.loop, kCloseLimit, std::move(draining));
    done = outcome;
  } while (!done && brick_.status().link != LinkInUse::kDown);
  background_.cancel();
  co_await brick_.close();
  if (done) co_return {};
  co_return fail(EIO, "the brick at {} is away, so writes to files that were still open are lost",
                 config_.address.brick.text());
}

}  // namespace rdmafs::client
