#include "fs/system/etcd_gateway.h"

#include "fs/system/etcd_client.h"
#include "net/loop/jobs.h"

namespace rdmafs::fs {
namespace {

/// Tells a job to stop when its caller is cancelled.
class AbandonOnExit : Immovable {
 public:
  ~AbandonOnExit() { *flag = true; }

  const std::shared_ptr<std::atomic<bool>> flag = std::make_shared<std::atomic<bool>>(false);
};

class GatewayKey final : public EtcdKey {
 public:
  GatewayKey(Loop& loop, std::string name)
      : loop_(loop), client_(std::make_shared<EtcdClient>(std::move(name))) {}

  Task<Result<Value>> read(Access access) override {
    return run<Value>(std::move(access), [client = client_](const EtcdClient::Access& via) {
      return client->read(via);
    });
  }
  Task<Result<Value>> swap(Access access, Value expected, std::string wanted) override {
    return run<Value>(
        std::move(access),
        [client = client_, expected = std::move(expected), wanted = std::move(wanted)](
            const EtcdClient::Access& via) { return client->swap(via, expected, wanted); });
  }
  // A client runs one call at a time, so this has one of its own.
  Task<Result<>> check_cluster(Access access, bool needs_all) override {
    return run<void>(std::move(access),
                     [name = client_->name(), needs_all](const EtcdClient::Access& via) {
                       return EtcdClient(name).check_cluster(via, needs_all);
                     });
  }
  void prefer_another_member() override { client_->prefer_another(); }

 private:
  template <class T>
  Task<Result<T>> run(Access access, std::function<Result<T>(const EtcdClient::Access&)> call) {
    const AbandonOnExit abandon;
    const auto job = [access, call, flag = abandon.flag] {
      const HttpClient::Tls tls{access.ca_file, access.cert_file, access.key_file};
      return call({access.urls, {tls, access.credentials_file}, flag.get()});
    };
    co_return co_await offload(loop_, JobClass::kBackground, job);
  }

  Loop& loop_;
  const std::shared_ptr<EtcdClient> client_;
};

}  // namespace

std::unique_ptr<EtcdKey> open_etcd_gateway(Loop& loop, std::string name) {
  return std::make_unique<GatewayKey>(loop, std::move(name));
}

}  // namespace rdmafs::fs
