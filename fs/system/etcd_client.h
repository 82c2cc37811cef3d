#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "fs/replica/election/etcd_key.h"
#include "fs/system/etcd_requests.h"

namespace rdmafs::fs {

/// A blocking client for one key, through etcd's HTTP gateway. EtcdKey describes its calls.
///
/// Any thread may call. Calls block, for up to ten
/// seconds a request. One that is slow is sent to the next member as well, and the first answer
/// counts: so a dead member costs little time, and a slow one is not taken for dead.
class EtcdClient : Immovable {
 public:
  struct Access {
    std::vector<std::string> urls;
    EtcdRequests::Identity identity;
    /// Once this is set, the call fails within a moment.
    const std::atomic<bool>* abandoned = nullptr;
  };
  using Value = EtcdKey::Value;

  explicit EtcdClient(std::string key) : key_(std::move(key)) {}

  [[nodiscard]] const std::string& name() const { return key_; }

  Result<Value> read(const Access& access);

  Result<Value> swap(const Access& access, const Value& expected, const std::string& wanted);

  Result<> check_cluster(const Access& access, bool needs_all);
  /// Has the next call ask another member first. Never blocks.
  void prefer_another() { ++favourite_; }

 private:
  Result<Value> transact(const Access& access, const std::string& request);
  /// By URL.
  std::vector<Result<Value>> read_from_each(const Access& access);
  Result<> probe(const Access& access, size_t through) const;

  const std::string key_;
  std::mutex mutex_;
  EtcdRequests requests_;
  /// The member that answered last.
  std::atomic<size_t> favourite_ = 0;
};

}  // namespace rdmafs::fs
