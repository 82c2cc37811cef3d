#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "net/immovable.h"
#include "net/result.h"

namespace rdmafs::fs {

/// One key in etcd, through its HTTP gateway. Any thread may call. Calls block, for a second or two
/// per member that does not answer.
class EtcdKey : Immovable {
 public:
  struct Access {
    std::vector<std::string> urls;
    std::string ca_file;
    std::string cert_file;
    std::string key_file;
  };

  /// Empty while the key does not exist.
  using Value = std::optional<std::string>;

  explicit EtcdKey(std::string key);

  Result<Value> read(const Access& access);
  /// Sets the value if it is still `expected`, and returns what it is afterwards. After a failure
  /// it may have been set, or may yet be.
  Result<Value> swap(const Access& access, const Value& expected, const std::string& wanted);

 private:
  Result<Value> transact(const Access& access, const std::string& request);
  Result<std::string> post(const Access& access, const std::string& url, const std::string& body);

  const std::string key_;
  std::mutex mutex_;
  std::unique_ptr<void, void (*)(void*)> curl_;
  /// The member that answered last.
  size_t favourite_ = 0;
};

}  // namespace rdmafs::fs
