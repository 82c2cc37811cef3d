#include "tests/fs/brick/served_brick.h"
#include "fs/system/etcd_gateway.h"
#include "fs/system/fanotify_watch.h"
#include "fs/system/linux_host.h"

namespace rdmafs::test {

void ServedBrick::SetUp() {
  ClusterTest::SetUp();
  must(mkdir("brick", 0755));
  umask(0);
  loop_.emplace();
  network_.emplace(fs::Network{tcp_.emplace(*loop_), Key(kServedKey)});
  restart();
}

void ServedBrick::TearDown() {
  crash();
  loop_.reset();
  ClusterTest::TearDown();
}

void ServedBrick::restart() {
  crash();
  auto opened = fs::Brick::open(
      *loop_, {fs::linux_host(), *network_, fs::open_etcd_gateway, fs::watch_with_fanotify},
      {"brick", "vol"});
  if (!opened) throw std::runtime_error(opened.error().text());
  served_ = std::move(*opened);
}

Result<Packed> ServedBrick::send(PackedRequest request, Peer* from) {
  auto outcome = loop_->run(served_->serve(from != nullptr ? *from : peer_, std::move(request)));
  return outcome ? outcome : fail(fs::from_wire(outcome.error()));
}

FileId ServedBrick::look_up(const std::string& name) {
  return call<fs::Lookup>({{kRoot, name}}).value().id;
}

FileId ServedBrick::new_id() { return FileId{call<fs::GrantIds>({}).value().first}; }

fs::Create::Request ServedBrick::creation(const std::string& name, mode_t type, FileId parent) {
  return {.name = {parent, name}, .file = new_id(), .mode = type | 0755};
}

FileId ServedBrick::create(const std::string& name, mode_t type, FileId parent) {
  return call<fs::Create>(creation(name, type, parent)).value().file.id;
}

bool ServedBrick::reclaim(Peer& peer, const std::vector<fs::Reclaim::Item>& items) {
  return call<fs::Reclaim>({true, Buffer::copy_of(encode(items))}, &peer).has_value();
}

bool ServedBrick::soon(const std::function<bool()>& condition) {
  return eventually([&] {
    loop_->run(sleep_for(*loop_, 1ms));
    return condition();
  });
}

}  // namespace rdmafs::test
