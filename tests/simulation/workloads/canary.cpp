#include "tests/simulation/workloads/canary.h"

namespace rdmafs::simulation {
namespace {

using client::Files;

template <class T>
bool worked(World& world, const Result<T>& outcome, const std::string& name) {
  const int code = outcome.code();
  if (!outcome && !world.excuses.allows(code) && !world.excuses.may_be_in_doubt(code))
    world.history.violation("checker", "a call on {} fails: {}", name, outcome.error().text());
  return outcome.has_value();
}

Task<> make_directory(World& world, client::Volume& volume) {
  const std::string name = fmt::format("canary-{:x}", world.time.random());
  const client::NewFile wanted{.mode = S_IFDIR | 0755};
  const auto made = co_await volume.names().create(volume.top(), name, wanted);
  worked(world, made, name);
}

Task<> write_parts(World& world, client::Volume& volume, Ending ending,
                   std::vector<std::string>* parts) {
  const std::string name = fmt::format("canary-{:x}", world.time.random());
  const uint64_t losses = world.excuses.losses();
  const client::NewFile wanted{.mode = S_IFREG | 0644};
  const auto file = co_await volume.files().create(volume.top(), name, wanted);
  if (!worked(world, file, name)) co_return;
  std::vector<std::string> written;
  bool is_whole = true;
  for (uint64_t unit = 0; unit <= volume.group_count(); ++unit) {
    const Buffer text =
        Buffer::copy_of(written.emplace_back(fmt::format("{} part {}.", name, unit)));
    const auto done = co_await Files::write_through(*file, unit * fs::kStripeUnit, text);
    is_whole &= worked(world, done, name);
  }
  if (ending == Ending::kLeftOpen) {
    const Buffer text = Buffer::copy_of(written.front() += " Not closed.");
    const auto done = co_await Files::write_behind(*file, 0, text);
    if (is_whole && done && losses == world.excuses.losses()) *parts = std::move(written);
    co_return;
  }
  for (const client::InodeRef& inode : {(*file)->writer->inode(), volume.top()}) {
    const auto synced = co_await volume.metadata().sync(inode);
    is_whole &= worked(world, synced, name);
  }
  volume.files().close(*file);
  if (is_whole && losses == world.excuses.losses()) *parts = std::move(written);
}

Task<> read_parts(World& world, client::Volume& volume, std::vector<std::string> parts) {
  const std::string name = parts.front().substr(0, parts.front().find(' '));
  const auto inode = co_await volume.names().lookup(volume.top(), name);
  if (!worked(world, inode, name)) co_return;
  const auto file = co_await volume.files().open(*inode, false, client::Prefetch::kNever);
  if (!worked(world, file, name)) co_return;
  for (size_t unit = 0; unit < parts.size(); ++unit) {
    const uint32_t size = parts[unit].size();
    const auto got = co_await volume.files().read(*file, unit * fs::kStripeUnit, size);
    if (!got || got->view() != parts[unit])
      world.history.violation("checker", "'{}' cannot be read back", parts[unit]);
  }
  volume.files().close(*file);
}

Task<> remove_file(World& world, client::Volume& volume, std::string name, std::string* removed) {
  const auto done = co_await volume.names().remove(volume.top(), name, false);
  if (worked(world, done, name)) *removed = name;
}

}  // namespace

Task<std::vector<std::string>> write_canary(World& world, Ending ending) {
  std::vector<std::string> parts;
  const ClientHost::Activity activity = [&](client::Volume& volume) {
    return write_parts(world, volume, ending, &parts);
  };
  ClientHost& client = world.clients.front();
  co_await client.run(activity);
  co_return parts;
}

Task<> make_canary_directory(World& world) {
  const ClientHost::Activity activity = [&](client::Volume& volume) {
    return make_directory(world, volume);
  };
  ClientHost& client = world.clients.front();
  co_await client.run(activity);
}

Task<> expect_canary(World& world, std::vector<std::string> parts) {
  const ClientHost::Activity activity = [&](client::Volume& volume) {
    return read_parts(world, volume, parts);
  };
  ClientHost& client = world.clients.back();
  if (!parts.empty()) co_await client.run(activity);
}

Task<std::string> remove_canary(World& world, std::vector<std::string> parts) {
  std::string removed;
  const ClientHost::Activity activity = [&](client::Volume& volume) {
    return remove_file(world, volume, parts.front().substr(0, parts.front().find(' ')), &removed);
  };
  ClientHost& client = world.clients.front();
  co_await client.run(activity);
  co_return removed;
}

std::optional<PlaceOnDisk> find_canary_part(const BrickHost& host, std::string_view part) {
  for (const auto& [id, node] : host.filesystem.image().nodes) {
    for (const auto& [index, page] : node.pages) {
      if (page && std::string_view(page->data(), page->size()).starts_with(part))
        return PlaceOnDisk{id, index * sim::kPageBytes};
    }
  }
  return std::nullopt;
}

}  // namespace rdmafs::simulation
