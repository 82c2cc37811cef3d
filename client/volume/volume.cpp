#include "client/volume/volume.h"

#include <algorithm>

namespace rdmafs::client {
namespace {

constexpr Duration kFirstAnswerLimit = 10s;
constexpr Duration kCloseLimit = 5s;

Task<bool> drained(Writers& writers) {
  co_await writers.drain_all();
  co_return true;
}

Homes homes_of(fs::VolumeConnection& bricks) {
  return std::bind_front(&fs::VolumeConnection::home, &bricks);
}

}  // namespace

Volume::Volume(Loop& loop, const fs::Network& network, Config config,
               std::optional<fs::SavedConnection> saved)
    : config_(std::move(config)),
      inodes_(loop),
      bricks_(loop, network,
              {.volume = config_.address.name,
               .settings = config_.settings,
               .restore = [this](fs::GroupIndex home) { return rebind(home); },
               .notice = std::bind_front(&Volume::handle_notice, this),
               .redefined = [this] { take_options(); },
               .saved = std::move(saved)}),
      handles_(loop, homes_of(bricks_)),
      delegations_(loop, bricks_.options(), homes_of(bricks_), inodes_, handles_,
                   config_.max_delegated),
      context_{loop, bricks_.options(), bricks_, inodes_, handles_, delegations_, background_},
      writers_(context_),
      names_(context_, writers_),
      metadata_(context_, writers_),
      files_(context_, names_, writers_),
      locks_(context_, metadata_),
      lister_(context_),
      background_(loop) {}

Task<Result<>> Volume::connect() {
  auto opened = co_await bricks_.open(config_.address.servers(options()));
  if (!opened) co_return opened;
  auto settled = co_await bricks_.settle();
  if (!settled) co_return settled;

  auto search = find_top();
  auto found = co_await within(context_.loop, kFirstAnswerLimit, std::move(search));
  if (found) co_return std::move(*found);
  const fs::GroupConnection& first = bricks_.first_group();
  if (!first.is_up())
    co_return fail(EHOSTDOWN, "the volume's first group is away: {}", first.trouble());
  if (const auto away = config_.address.subdirectory.empty() ? std::nullopt : absence())
    co_return fail(EHOSTDOWN, "a group that may hold the directory is away: {}", *away);
  co_return fail(ETIMEDOUT,
                 "the brick at {} let us in but serves nothing; check its disk and its log",
                 first.server()->member().address.text());
}

void Volume::take_options() {
  inodes_.set_attribute_timeout(options().attribute_timeout);
  if (changed_) changed_();
}

void Volume::handle_notice(fs::GroupIndex group, const Frame& frame) {
  locks_.handle_notice(frame);
  delegations_.handle_notice(group, frame);
}

std::vector<Volume::BrickStatus> Volume::status() const {
  std::vector<BrickStatus> all;
  for (const fs::Member& member : bricks_.definition().bricks()) {
    const fs::BrickConnection& brick = *bricks_.brick(member.id);
    const bool serving = brick.is_up() && brick.greeting()->news.serving;
    all.push_back({brick.status(), *bricks_.definition().group_of(member.id), serving,
                   brick.greeting() ? brick.greeting()->version : ""});
  }
  return all;
}

// A subvolume's key cannot look up the names that lead to it. This returns how many there are.
Task<Result<size_t>> Volume::depth_of_scope() {
  if (!rights().is_confined()) co_return 0;
  const fs::ListSubvolumes::Request request{rights().scope, 1};
  const auto reply = co_await bricks_.first_group().call<fs::ListSubvolumes>(request);
  const auto own =
      reply ? fs::decode_at_most<fs::Subvolume>(1, reply->payload.view()) : propagate(reply);
  if (!own) co_return propagate(own);
  const std::string key = printable(rights().key_name);
  if (own->empty()) co_return fail(ENOENT, "the subvolume of the key '{}' has been removed", key);
  std::string path;
  size_t depth = 0;
  for (const std::string& name : config_.address.subdirectory) {
    path += "/" + name;
    ++depth;
    if (path == own->front().path) co_return depth;
  }
  co_return fail(EACCES, "the key '{0}' is only for the subvolume {1}; mount HOST:/{2}{1}", key,
                 printable(own->front().path), name());
}

Task<Result<>> Volume::find_top() {
  const auto depth = co_await depth_of_scope();
  if (!depth) co_return propagate(depth);
  const FileId start = rights().is_confined() ? rights().scope : FileId::kRoot;
  fs::GroupConnection& home = context_.home(start);
  const fs::GetAttributes::Request request{start, delegations_.are_wanted()};
  const Delegations::Ticket ticket = delegations_.ticket(start);
  const auto root = co_await home.call<fs::GetAttributes>(request);
  if (!root) co_return propagate(root, "cannot read the volume's top directory");
  InodeRef top = inodes_.intern(*root, context_.loop.now());
  if (root->delegated) delegations_.accept(ticket, top);
  for (const std::string& name : std::span(config_.address.subdirectory).subspan(*depth)) {
    auto next = co_await names_.lookup(top, name);
    if (next && !S_ISDIR((*next)->attributes().mode)) next = fail(ENOTDIR);
    if (next && (*next)->is_behind_junction()) {
      const auto described = co_await metadata_.refresh(*next);
      if (!described) next = propagate(described);
    }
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

Task<uint64_t> Volume::rebind(fs::GroupIndex home) {
  delegations_.follow_binding(home);
  inodes_.expire_all(home);
  const auto kept = co_await reclaim(home);
  if (kept.code() != ENOLCK) co_return kept ? kept->reply_cache_id : 0;
  locks_.lose_all(home);
  const auto without_locks = co_await reclaim(home);
  co_return without_locks ? without_locks->reply_cache_id : 0;
}

// If the term ends meanwhile, so does this work, and rebind() will run anew.
Task<Result<fs::Reclaim::Reply>> Volume::reclaim(fs::GroupIndex home) {
  fs::GroupConnection& group = bricks_.home(home);
  std::vector<fs::Reclaim::Item> items;
  locks_.list_held(items);
  files_.list_held(items);
  std::erase_if(items, [home](const auto& item) { return fs::home_of(item.file) != home; });
  std::span rest(items);
  while (true) {
    const auto batch = rest.first(std::min(rest.size(), fs::Reclaim::kMaxItems));
    rest = rest.subspan(batch.size());
    const std::string encoded = encode(std::vector(batch.begin(), batch.end()));
    const fs::Reclaim::Request request{rest.empty(), Buffer::copy_of(encoded)};
    const uint64_t binding = group.binding();
    auto reply = co_await group.call_once<fs::Reclaim>(request);
    if (binding != group.binding()) co_return fail(kMayHaveRun);
    if (!reply || rest.empty()) co_return reply;
  }
}

std::optional<std::string> Volume::absence() {
  for (const fs::GroupIndex index : bricks_.definition().groups_in_use()) {
    if (!bricks_.group(index)->is_up()) return bricks_.group(index)->trouble();
  }
  return std::nullopt;
}

Result<> Volume::check_may_save() {
  if (const auto away = absence()) return fail(EHOSTDOWN, "a group is away: {}", *away);
  std::vector<fs::Reclaim::Item> locks;
  locks_.list_held(locks);
  for (const fs::Reclaim::Item& lock : locks) {
    const fs::BrickConnection* home = context_.home(lock.file).server();
    if (home == nullptr || home->greeting()->newest_level >= 2) continue;
    return fail(EOPNOTSUPP, "it holds locks, which the brick at {} would free; upgrade that first",
                home->member().address.text());
  }
  return {};
}

bool Volume::settle() {
  handles_.settle();
  return writers_.settle() && !files_.is_closing() && handles_.is_settled();
}

SavedVolume Volume::save() const {
  return {bricks_.save(), top_->save(),    handles_.last(),     files_.save(),
          locks_.save(),  writers_.save(), names_.brief_holds()};
}

Result<> Volume::restore(const SavedVolume& saved) {
  if (auto sound = saved.connection.definition.check(); !sound) return sound;
  top_ = inodes_.restore(saved.top);
  handles_.number_from(saved.last_handle);
  writers_.restore(saved.unreported);
  for (const SavedFile& file : saved.files) files_.restore(file);
  for (const SavedLocks& locks : saved.locks) {
    // Without an opening, there is nobody left to hold them.
    if (auto writer = writers_.find(locks.file)) locks_.restore(locks, std::move(writer));
  }
  for (const fs::Reclaim::Item& hold : saved.brief_holds)
    names_.hold_briefly(hold.file, hold.handle);
  return {};
}

Task<Result<>> Volume::close() {
  std::optional<std::string> away;
  while (!away) {
    auto draining = drained(writers_);
    const auto done = co_await within(context_.loop, kCloseLimit, std::move(draining));
    if (done) break;
    away = absence();
  }
  background_.cancel();
  co_await bricks_.close();
  if (!away) co_return {};
  co_return fail(EIO, "a brick is away, so writes to files that were still open are lost: {}",
                 *away);
}

}  // namespace rdmafs::client
