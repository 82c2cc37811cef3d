#include "client/library/client.h"

#include "fs/system/setup.h"

namespace rdmafs::library {
namespace {

/// Less than a mount's, since the memory is the program's, and no kernel asks for it back.
constexpr size_t kMaxDelegated = size_t{1} << 18;

}  // namespace

Client::Client(uv_loop_s* loop)
    : loop_(loop),
      tcp_(loop_),
      delivery_(loop_, [this] { deliver(); }),
      calls_(loop_),
      closing_(loop_) {}

Task<Client::Outcome> Client::connect(std::string address, std::string options) {
  const auto volume = fs::VolumeAddress::parse(address);
  if (!volume) co_return propagate(volume);
  const auto settings = fs::parse_settings(options, fs::Program::kMount);
  if (!settings) co_return propagate(settings);
  const fs::Options own = fs::resolve_options({}, *settings);
  for (const std::string& flag : own.mount_flags) {
    if (flag == "sync" || flag == "dirsync") {
      co_return fail(EINVAL, "only a mount can honour the option {}; remove it", flag);
    }
  }
  for (const fs::Setting& setting : *settings) {
    if (setting.name == "remount" || setting.name == "subdir-mount")
      co_return fail(EINVAL, "only a mount can honour the option {}; remove it", setting.name);
  }
  const auto key = Key::load(own.key_file);
  if (!key) co_return propagate(key);
  if (!own.log_file.empty()) {
    const auto sink = fs::open_log(own);
    if (!sink) co_return propagate(sink);
    loop_.log().set_sink(*sink);
    loop_.log().set_level(own.log_level);
  }
  loop_.set_copy_threads(own.copy_threads.value_or(0));  // They are those of the program's pool.
  network_.emplace(
      fs::Network{tcp_, *key, fs::rdma_on_demand(loop_, rdma_), fs::host_name(), own.encryption});
  volume_.emplace(loop_, *network_, client::Volume::Config{*volume, *settings, kMaxDelegated});
  const auto joined = co_await volume_->connect();
  if (!joined) co_return propagate(joined);
  connected_ = closing_.empty();
  co_return 0;
}

void Client::disconnect(Callback closed) {
  connected_ = false;
  closing_.spawn(close(std::move(closed)));
}

Task<> Client::close(Callback closed) {
  co_await calls_.join();
  Outcome outcome = 0;
  if (volume_) {
    const auto left = co_await volume_->close();
    if (!left) outcome = propagate(left);
  }
  if (rdma_) co_await rdma_->drain();
  post(std::move(outcome), std::move(closed));
}

void Client::run(const std::function<Task<Outcome>(client::Volume&)>& start, Callback done) {
  if (!connected_) return post(fail(ENOTCONN), std::move(done));
  run(start(*volume_), std::move(done));
}

void Client::run(Task<Outcome> task, Callback done) {
  calls_.spawn(finish(std::move(task), std::move(done)));
}

Task<> Client::finish(Task<Outcome> task, Callback done) {
  auto outcome = co_await task;
  post(std::move(outcome), std::move(done));
}

void Client::post(Outcome outcome, Callback done) {
  outcomes_.emplace_back(std::move(outcome), std::move(done));
  delivery_.schedule();
}

void Client::deliver() {
  for (const auto& [outcome, done] : std::exchange(outcomes_, {})) {
    last_error_ = outcome ? "" : printable(outcome.error().text());
    done(outcome ? *outcome : -outcome.code());
  }
  // Calls that delegations answer need no I/O, so a chain of them could keep the loop for itself.
  if (!outcomes_.empty()) loop_.end_turn();
}

}  // namespace rdmafs::library
