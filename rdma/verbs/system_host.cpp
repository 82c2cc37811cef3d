#include "rdma/verbs/system_host.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <span>

#include "net/base/fd.h"

namespace rdmafs::rdma {
namespace {

DeviceLimits limits_of(const ibv_device_attr& device) {
  return {.max_cqe = static_cast<uint32_t>(device.max_cqe),
          .max_qp_wr = static_cast<uint32_t>(device.max_qp_wr),
          .max_mr_bytes = device.max_mr_size,
          .max_reads_out = static_cast<uint32_t>(device.max_qp_init_rd_atom),
          .max_reads_in = static_cast<uint32_t>(device.max_qp_rd_atom)};
}

/// Both attributes have one bit set.
uint32_t speed_mbit(const ibv_port_attr& port) {
  constexpr std::array<uint32_t, 8> kLanes{1, 4, 8, 12, 2};
  constexpr std::array<uint32_t, 8> kLaneMbit{2'500,  5'000,  10'000, 10'000,
                                              14'000, 25'000, 50'000, 100'000};
  if (port.active_width == 0 || port.active_speed == 0) return 0;
  return kLanes.at(std::countr_zero(port.active_width)) *
         kLaneMbit.at(std::countr_zero(port.active_speed));
}

/// A port that cannot be queried counts as down.
PortInfo read_port(ibv_context* device, uint8_t number) {
  PortInfo port{.number = number};
  ibv_port_attr attributes{};
  if (ibv_query_port(device, number, &attributes) != 0) return port;
  if (attributes.state >= IBV_PORT_ACTIVE) {
    port.state = PortState::kActive;
  } else if (attributes.state >= IBV_PORT_INIT) {
    port.state = PortState::kAwaitingManager;
  }
  if (device->device->transport_type == IBV_TRANSPORT_IWARP) {
    port.fabric = Fabric::kIwarp;
  } else if (attributes.link_layer != IBV_LINK_LAYER_ETHERNET) {
    port.fabric = Fabric::kInfiniBand;
  }
  port.mtu_bytes = 128 << attributes.active_mtu;
  port.speed_mbit = speed_mbit(attributes);
  return port;
}

/// Adds the indexes of their network interfaces to `interfaces`.
std::vector<std::string> read_gids(ibv_context* device, uint8_t port,
                                   std::set<unsigned>& interfaces) {
  constexpr uint32_t kEntriesShown = 16;  // Tables are long, and filled from the start.
  std::vector<std::string> gids;
  for (uint32_t index = 0; index < kEntriesShown; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(device, port, index, &entry, 0) != 0) continue;
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(AF_INET6, entry.gid.raw, text.data(), text.size());
    gids.emplace_back(text.data());
    interfaces.insert(entry.ndev_ifindex);
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V1) gids.back() += " (RoCE v1)";
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) gids.back() += " (RoCE v2)";
  }
  return gids;
}

DeviceInfo read_device(ibv_device* listed, std::set<unsigned>& interfaces) {
  DeviceInfo info{.name = ibv_get_device_name(listed)};
  info.has_reliable_connections =
      listed->transport_type == IBV_TRANSPORT_IB || listed->transport_type == IBV_TRANSPORT_IWARP;
  errno = 0;
  ibv_context* device = ibv_open_device(listed);
  if (device == nullptr) {
    info.open_error = errno != 0 ? errno : EIO;
    return info;
  }
  ibv_device_attr attributes{};
  info.open_error = ibv_query_device(device, &attributes);
  info.limits = limits_of(attributes);
  for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
    info.ports.push_back(read_port(device, number));
    info.ports.back().gids = read_gids(device, number, interfaces);
  }
  ibv_close_device(device);
  return info;
}

/// libibverbs silently leaves out a device whose provider or device node is missing.
void add_unlisted_devices(std::vector<DeviceInfo>& devices) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/sys/class/infiniband", error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (std::ranges::find(devices, name, &DeviceInfo::name) == devices.end()) {
      devices.push_back({.name = name, .open_error = ENOENT});
    }
  }
}

/// Tries, since CAP_IPC_LOCK lifts the limit only outside user namespaces. The kernel judges this
/// mapping as it would a registration, and no page is touched.
bool try_to_lock(size_t bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return start != MAP_FAILED && ::munmap(start, bytes) == 0;
}

/// Mapping waits for any registration that is under way, so each size is tried once.
bool can_lock(size_t bytes) {
  static std::mutex mutex;
  static std::pair<size_t, bool> last;
  const std::lock_guard lock(mutex);
  if (last.first != bytes) last = {bytes, try_to_lock(bytes)};
  return last.second;
}

int read_number(const std::string& path) {
  int number = 0;
  std::ifstream(path) >> number;
  return number;
}

Interface describe_interface(const ifaddrs& entry) {
  const auto bits_of = [](const sockaddr* address) {
    return reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
  };
  sockaddr_in network{.sin_family = AF_INET};
  network.sin_addr.s_addr = bits_of(entry.ifa_addr) & bits_of(entry.ifa_netmask);
  const auto ignores_arp = [](const char* name) {
    return read_number(fmt::format("/proc/sys/net/ipv4/conf/{}/arp_ignore", name)) != 0 ||
           read_number(fmt::format("/proc/sys/net/ipv4/conf/{}/arp_filter", name)) != 0;
  };
  return {entry.ifa_name,
          fmt::format("{}/{}", SocketAddress(reinterpret_cast<sockaddr&>(network)).numeric().host,
                      std::popcount(bits_of(entry.ifa_netmask))),
          !ignores_arp("all") && !ignores_arp(entry.ifa_name)};
}

void for_each_address(const auto& visit) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr) visit(*entry);
  }
  freeifaddrs(first);
}

/// On RoCE the GIDs name them, VLANs and bonds included. The others share a PCI device with a port.
std::vector<Interface> read_interfaces(const std::set<unsigned>& with_gids) {
  std::vector<Interface> interfaces;
  for_each_address([&](const ifaddrs& entry) {
    if (entry.ifa_addr->sa_family != AF_INET || entry.ifa_netmask == nullptr) return;
    const unsigned index = if_nametoindex(entry.ifa_name);
    const std::string adapters = fmt::format("/sys/class/net/{}/device/infiniband", entry.ifa_name);
    if ((index != 0 && with_gids.contains(index)) || ::access(adapters.c_str(), F_OK) == 0) {
      interfaces.push_back(describe_interface(entry));
    }
  });
  return interfaces;
}

bool is_reachable_from_outside(const ifaddrs& entry) {
  if ((entry.ifa_flags & IFF_LOOPBACK) != 0) return false;
  if (entry.ifa_addr->sa_family != AF_INET6) return entry.ifa_addr->sa_family == AF_INET;
  return !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr)->sin6_addr);
}

}  // namespace

Inventory read_inventory(ibv_device* const* listed) {
  Inventory inventory;
  std::set<unsigned> interfaces;
  inventory.kernel_support = listed != nullptr;
  for (; listed != nullptr && *listed != nullptr; ++listed)
    inventory.devices.push_back(read_device(*listed, interfaces));
  add_unlisted_devices(inventory.devices);
  std::ranges::sort(inventory.devices, {}, &DeviceInfo::name);
  if (!inventory.devices.empty()) inventory.interfaces = read_interfaces(interfaces);
  // access() would not see what a cgroup's device policy forbids.
  inventory.manager_error = check_fd(::open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC)).code();
  return inventory;
}

Result<Attachment> read_attachment(ibv_context* device, uint8_t port) {
  ibv_device_attr attributes{};
  if (const int code = ibv_query_device(device, &attributes); code != 0) return fail(code);
  return Attachment{.device = ibv_get_device_name(device->device),
                    .device_handle = reinterpret_cast<uintptr_t>(device),
                    .limits = limits_of(attributes),
                    .port = read_port(device, port)};
}

LockedMemoryLimit read_locked_memory_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
      can_lock(limit.rlim_cur + ::getpagesize())) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

uint64_t read_host_memory_bytes() {
  const uint64_t allowed = uv_get_constrained_memory();
  return allowed == 0 ? uv_get_total_memory() : std::min(allowed, uv_get_total_memory());
}

std::vector<SocketAddress> read_host_addresses() {
  std::vector<SocketAddress> addresses;
  for_each_address([&](const ifaddrs& entry) {
    if (is_reachable_from_outside(entry)) addresses.emplace_back(*entry.ifa_addr);
  });
  return addresses;
}

}  // namespace rdmafs::rdma
