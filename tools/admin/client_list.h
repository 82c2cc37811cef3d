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

  [[nodiscard]] bool is_release_1() const { return session.version == Join().version; }
  /// For a table.
  [[nodiscard]] std::string key_text() const {
    return key.issued ? key_name : address.empty() ? "?" : "(volume)";
  }
};

struct ClientList {
  /// The busiest come first.
  std::vector<ClientReport> clients;
  /// A line for each group that could not be asked.
  std::vector<std::string> remarks;
};

/// It watches for a second, to have the rates.
Result<ClientList> list_clients(Admin& admin, const fs::VolumeAddress& volume);

/// At once, and so without rates. It fails unless every group answers.
Result<std::vector<ClientReport>> find_all_clients(Admin& admin, const fs::VolumeAddress& volume);
/// The first few, for a message.
std::string name_clients(const std::vector<ClientReport>& clients);
/// Fails if clients of release 1 are connected, which `feature` would shut out.
Result<> check_no_release_1(Admin& admin, const fs::VolumeAddress& volume,
                            std::string_view feature);

/// `name` is the start of a client's id, or its host or address. Returns the id of the client that
/// it evicted. If that has carried on through a rotation, it also loses its pass.
Result<Token> evict_client(Admin& admin, const fs::VolumeAddress& volume, std::string_view name);

}  // namespace rdmafs::tools
