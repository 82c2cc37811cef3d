#include "tests/simulation/machines/client_host.h"

#include "tests/simulation/machines/program.h"

namespace rdmafs::simulation {

struct ClientHost::Mount {
  explicit Mount(ClientHost& owner)
      : host(owner),
        program(owner.network_, owner.machine),
        volume(program.loop, program.network, owner.locate_()),
        activities(program.loop) {}

  ClientHost& host;
  Program program;
  client::Volume volume;
  std::optional<Result<>> connected;
  std::map<fs::FileId, client::InodeRef> remembered;
  Scope activities;
};

struct ClientHost::Outcome {
  bool has_finished = false;
};

ClientHost::ClientHost(Machine& host, Network& network, Locate locate)
    : machine(host),
      network_(network),
      locate_(std::move(locate)),
      changed_(host.time),
      mounting_(host.time) {
  mounting_.spawn(keep_mounted());
}

ClientHost::~ClientHost() { kill(); }

Loop& ClientHost::loop() { return mount_->program.loop; }

void ClientHost::remember(const client::InodeRef& inode) {
  mount_->remembered[inode->id()] = inode;
}

void ClientHost::reread_key_file() {
  if (mount_) mount_->program.network.keys.set_next(machine.key_file);
}

void ClientHost::kill() {
  if (mount_) mount_->program.loop.kill();
  mount_.reset();
  changed_.notify_all();
}

Task<> ClientHost::keep_mounted() {
  while (true) {
    ++mount_count_;
    mount_ = std::make_unique<Mount>(*this);
    mount_->activities.spawn(connect(*mount_));
    while (mount_ && mount_->connected.value_or(Result<>())) co_await changed_.wait();
    kill();
    co_await sleep_for(machine.time, 500ms);
  }
}

Task<> ClientHost::connect(Mount& mount) {
  co_await sleep_for(mount.program.loop, 0s);
  const auto connected = co_await mount.volume.connect();
  machine.history.note(machine.name, "{}", connected ? "mounted" : connected.error().text());
  mount.connected = connected;
  changed_.notify_all();
}

Task<> ClientHost::perform(Mount& mount, Activity activity, std::shared_ptr<Outcome> outcome) {
  co_await sleep_for(mount.program.loop, 0s);  // It waits while the machine is paused.
  co_await activity(mount.volume);
  outcome->has_finished = true;
  mount.host.changed_.notify_all();
}

Task<bool> ClientHost::run(Activity activity) {
  while (!mount_ || !mount_->connected || !*mount_->connected) co_await changed_.wait();
  const uint64_t mount = mount_count_;
  const auto outcome = std::make_shared<Outcome>();
  mount_->activities.spawn(perform(*mount_, std::move(activity), outcome));
  while (!outcome->has_finished && mount_ && mount_count_ == mount) co_await changed_.wait();
  co_return outcome->has_finished;
}

Task<Result<>> ClientHost::unmount() {
  std::optional<Result<>> closed;
  const Activity close = [&](client::Volume& volume) {
    return store_result(volume.close(), &closed, &changed_);
  };
  co_await run(close);
  shut_down();
  co_return closed.value_or(fail(ENOTCONN));
}

}  // namespace rdmafs::simulation
