#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/loop/wait.h"

namespace rdmafs::fs {

inline constexpr ProtocolOutcome kSplitEtcd{"the URLs lead to more than one etcd cluster"};

/// The seam over etcd: one key, which can be read and swapped. fs/system/etcd_gateway.h has the
/// real implementation. A call takes up to ten seconds, and fails if no member of etcd serves it.
class EtcdKey : Immovable {
 public:
  struct Access {
    std::vector<std::string> urls;
    /// Paths of PEM files. Each may be empty.
    std::string ca_file;
    std::string cert_file;
    std::string key_file;
    /// Has USER:PASSWORD. It may be empty too.
    std::string credentials_file;
  };
  /// Empty while the key does not exist.
  using Value = std::optional<std::string>;

  virtual ~EtcdKey() = default;

  virtual Task<Result<Value>> read(Access access) = 0;
  /// Sets the value if it is still `expected`, and returns what it is afterwards. After a failure
  /// the value may have been set, or may yet be.
  virtual Task<Result<Value>> swap(Access access, Value expected, std::string wanted) = 0;
  /// Fails with kSplitEtcd unless the URLs that answer lead to one cluster. With `needs_all`, it
  /// also fails if any URL does not answer. It holds up no other call.
  virtual Task<Result<>> check_cluster(Access access, bool needs_all) = 0;
  /// Has the next call ask another member of etcd first.
  virtual void prefer_another_member() = 0;
};

using OpenEtcdKey = std::function<std::unique_ptr<EtcdKey>(Loop&, std::string name)>;

}  // namespace rdmafs::fs
