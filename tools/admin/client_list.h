#pragma once

#include "tools/admin/admin.h"

// What `rdmafs volume clients` and `evict` do.

namespace rdmafs::tools {

/// A mount, or a program with the library. Its figures are sums over the groups.
struct ClientReport : fs::ClientEntry {
  /// For each second.
  struct Rates {
    uint64_t requests = 0;
    uint64_t read_bytes = 0;
    uint64_t written_bytes = 0;
  };
  Rates rates;
};

struct ClientList {
  /// The busiest come first.
  std::vector<ClientReport> clients;
  /// A line for each group that could not be asked.
  std::vector<std::string> remarks;
};

/// It watches for a second, to have the rates.
Result<ClientList> list_clients(Admin& admin, const fs::VolumeAddress& volume);

/// `name` is the start of a client's id, or its host or address. Returns the client that it
/// evicted.
Result<fs::ClientEntry> evict_client(Admin& admin, const fs::VolumeAddress& volume,
                                     std::string_view name);

}  // namespace rdmafs::tools
