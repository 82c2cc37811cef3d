#include "client/volume.h"

#include <algorithm>

namespace rdmafs::client {
namespace {

constexpr Duration kFirstAnswerLimit = 10s;
constexpr Duration kCloseLimit = 5s;
/// At under 100 bytes each, they fit one request.
constexpr size_t kItemsPerReclaim = 8192;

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
      background_(loop) {}

Task<Result<>> Volume::connect() {
  auto opened = co_await brick_.open();
  if (!opened) co_return opened;
  options_ = fs::resolve_options(brick_.greeting().settings, config_.settings);
  inodes_.set_attribute_timeout(options_.attribute_timeout);

  LinkPolicy policy{.fallback = options_.fallback};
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
  std::vector<fs::Reclaim::Item> items;
  files_.list_held(items);
  locks_.list_held(items);

  for (auto next = items.begin();;) {
    const auto end = next + std::min<ptrdiff_t>(items.end() - next, kItemsPerReclaim);
    const std::vector batch(std::exchange(next, end), end);
    const fs::Reclaim::Request request{next == items.end(), Buffer::copy_of(encode(batch))};
    const auto reply = co_await brick_.call_once<fs::Reclaim>(request);
    if (reply.code() == kNeverSent || reply.code() == kMayHaveRun) co_return;  // We will run again.
    if (!reply || !reply->locks_kept) locks_.lose_all();
    if (request.last) co_return;
  }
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

std::unique_ptr<Listing> Volume::list(InodeRef directory) const {
  return std::make_unique<Listing>(context_, std::move(directory));
}

}  // namespace rdmafs::client
