#pragma once

#include "fs/brick/brick.h"
#include "net/link/tcp.h"
#include "net/loop/uv_loop.h"
#include "tests/support/cluster.h"

namespace rdmafs::test {

using fs::FileId;
constexpr FileId kRoot = FileId::kRoot;
constexpr const char* kServedKey = "the key of the served brick";

/// A client that has the key, and sends whatever it likes.
class FakePeer final : public Peer {
 public:
  [[nodiscard]] const Token& id() const override { return id_; }
  [[nodiscard]] const Address& address() const override { return address_; }
  [[nodiscard]] uint32_t level() const override { return its_level; }
  [[nodiscard]] const SessionReport& report() const override { return report_; }
  [[nodiscard]] const KeyIdentity& key() const override { return its_key; }
  [[nodiscard]] bool ending() const override { return false; }
  void disconnect() override {}
  void evict(Duration /*quiet*/) override {}
  void notify(Frame /*notice*/) override {}
  Buffer allocate(uint16_t /*slot*/, size_t size) override { return Buffer::allocate(size); }

  uint32_t its_level = fs::kNewestLevel;
  KeyIdentity its_key = Key(kServedKey).identity();

 private:
  Token id_ = random_token();
  Address address_{"client"};
  SessionReport report_;
};

/// A brick on the folder `brick`, in this process, that takes RPCs with no client in between.
class ServedBrick : public ClusterTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Without closing the last one, as after kill -9.
  void restart();
  void crash() { served_.reset(); }

  template <class Rpc>
  Result<typename Rpc::Reply> call(const typename Rpc::Request& request, Peer* from = nullptr) {
    return unpack<typename Rpc::Reply>(send(pack_request<Rpc>(request), from));
  }
  Result<Packed> send(PackedRequest request, Peer* from = nullptr);

  /// The errno, or 0.
  template <class Rpc>
  int code(const typename Rpc::Request& request) {
    return send(pack_request<Rpc>(request)).code();
  }

  FileId look_up(const std::string& name);
  FileId new_id();
  fs::Create::Request creation(const std::string& name, mode_t type = S_IFREG,
                               FileId parent = kRoot);
  FileId create(const std::string& name, mode_t type = S_IFREG, FileId parent = kRoot);
  bool reclaim(Peer& peer, const std::vector<fs::Reclaim::Item>& items = {});
  void depart(Peer& peer) { loop_->run(served_->depart(peer)); }

  /// Turns the loop until the condition holds.
  bool soon(const std::function<bool()>& condition);

  FakePeer peer_;

 private:
  std::optional<UvLoop> loop_;
  std::optional<TcpDialer> tcp_;
  std::optional<fs::Network> network_;
  std::unique_ptr<fs::Brick> served_;
};

}  // namespace rdmafs::test
