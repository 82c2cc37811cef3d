// rdmafs volume clients, and rdmafs volume evict.

#include "tools/admin/administer.h"
#include "tools/admin/client_list.h"
#include "tools/common/amount.h"
#include "tools/common/json.h"
#include "tools/common/table.h"

namespace rdmafs::tools {
namespace {

std::string transport_of(const ClientReport& client) {
  return client.address.empty() ? "down" : client.session.uses_rdma ? "rdma" : "tcp";
}

std::string cell_of(const std::string& text) { return text.empty() ? "?" : text; }
Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void print_clients_table(const ClientList& list) {
  Table table{{"ID", "HOST", "ADDRESS", "VERSION", "KEY", "LINK", "REQUESTS/S", "READ/S",
               "WRITTEN/S", "OPEN", "LOCKS"}};
  for (const ClientReport& one : list.clients) {
    table.push_back({fs::short_name(one.id), cell_of(one.session.host), cell_of(one.address),
                     cell_of(one.session.version), one.key_text(), transport_of(one),
                     std::to_string(one.rates.requests), amount_text(one.rates.read_bytes),
                     amount_text(one.rates.written_bytes), std::to_string(one.open_files),
                     std::to_string(one.locks)});
  }
  fmt::print("{}", table_text(table));
  for (const std::string& line : list.remarks) fmt::print("Left out: {}\n", printable(line));
}

void print_clients_json(const ClientList& list) {
  Json clients = Json::array();
  for (const ClientReport& one : list.clients) {
    clients.push_back({{"id", fs::short_name(one.id)},
                       {"address", text_or_null(one.address)},
                       {"host", text_or_null(one.session.host)},
                       {"version", text_or_null(one.session.version)},
                       {"key", text_or_null(one.key_name)},
                       {"encrypted", one.session.is_encrypted},
                       {"transport", transport_of(one)},
                       {"requests", one.session.requests},
                       {"read_bytes", one.session.read_bytes},
                       {"written_bytes", one.session.written_bytes},
                       {"requests_per_s", one.rates.requests},
                       {"read_bytes_per_s", one.rates.read_bytes},
                       {"written_bytes_per_s", one.rates.written_bytes},
                       {"open_files", one.open_files},
                       {"locks", one.locks}});
  }
  print_json({{"clients", clients}, {"left_out", list.remarks}});
}

}  // namespace

int clients_command(Words words) {
  bool as_json = false;
  Arguments arguments("rdmafs volume clients",
                      "Shows who has the volume mounted, the busiest first. It takes a second.");
  arguments.require_volume();
  arguments.flag("--json", as_json, "Print an object");
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    const auto list = list_clients(admin, arguments.volume());
    if (list) (as_json ? print_clients_json : print_clients_table)(*list);
    return without_value(list);
  });
}

int evict_command(Words words) {
  std::string name;
  Arguments arguments("rdmafs volume evict",
                      "Frees a client's locks, and makes its writes to those files fail until it "
                      "opens them again. It may connect anew, if its key is still valid.");
  arguments.require_volume();
  arguments.require("CLIENT", name, "An id, host or address from `rdmafs volume clients`");
  return administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    const auto evicted = evict_client(admin, arguments.volume(), name);
    if (evicted) fmt::print("Evicted {}.\n", fs::short_name(*evicted));
    return without_value(evicted);
  });
}

}  // namespace rdmafs::tools
