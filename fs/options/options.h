#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "net/base/log.h"
#include "net/base/result.h"
#include "net/link/link.h"
#include "net/loop/loop.h"

namespace rdmafs::fs {

constexpr std::string_view kDefaultKeyFile = "/etc/rdmafs/key";

enum class Transport : uint8_t { kRdma, kTcp };

/// The value of every option. The table in option_table.cpp has their names, ranges and meanings.
struct Options {
  Transport transport = Transport::kRdma;
  bool fallback = true;
  Compression compression = Compression::kAuto;
  bool checksums = true;
  bool encryption = false;
  /// Empty follows the number of cores.
  std::optional<uint32_t> copy_threads;
  uint32_t busy_poll_us = 200;

  std::string rdma_device;
  uint16_t rdma_port = 0;
  uint8_t rdma_tos = 0;
  uint32_t rdma_send_count = 64;
  uint32_t rdma_recv_count = 64;
  uint32_t rdma_buffer_bytes = 8 << 10;
  uint32_t rdma_cq_size = 0;
  uint64_t rdma_bulk_bytes = 5 << 20;
  /// 0 follows the host's memory.
  uint64_t rdma_memory_limit_bytes = 0;

  std::string key_file{kDefaultKeyFile};
  std::string log_file;
  LogLevel log_level = LogLevel::kInfo;

  Duration attribute_timeout = 1s;
  Duration entry_timeout = 1s;
  Duration negative_timeout = 0s;
  bool delegations = true;
  Duration lease_timeout = 30s;
  Duration trash_time = 0s;
  Duration scrub_interval = std::chrono::days(30);
  uint64_t scrub_rate_bytes = 32 << 20;
  std::string metrics;
  /// For parse_servers().
  std::string backup_servers;
  std::string etcd_ca_file;
  std::string etcd_cert_file;
  std::string etcd_key_file;
  std::string etcd_credentials_file;

  /// mount(8)'s generic options that the kernel acts on, such as ro and context=..., in the order
  /// given.
  std::vector<std::string> mount_flags;
};

/// One option as somebody set it, checked, and in its canonical spelling.
struct Setting {
  std::string name;
  std::string value;

  bool operator==(const Setting&) const = default;
  static auto fields(auto& m) { return std::tie(m.name, m.value); }
};

/// Who is given an option. Each refuses those that mean nothing to it.
enum class Program : uint8_t { kMount, kBrick };

/// Told why a word is not one of ours, in place of a failure.
using PassOver = std::function<void(const Error&)>;
/// Reads the argument of one -o: NAME[=VALUE],...
Result<std::vector<Setting>> parse_settings(std::string_view text, Program program,
                                            const PassOver& pass_over = nullptr);

/// Whether a setting is of an option in the table, rather than one of mount(8)'s words.
bool is_option(std::string_view name);

/// Reads the arguments of `rdmafs volume set`.
Result<Setting> parse_volume_setting(std::string_view name, std::string_view value);

/// The canonical name of an option that a volume may set.
Result<std::string> volume_option_name(std::string_view name);

/// Those of a brick's settings that are the volume's, and so become its clients' defaults.
std::vector<Setting> volume_settings(std::span<const Setting> settings);

/// The defaults, overridden by the volume's settings, overridden by our own. Of the volume's, it
/// skips what a volume may not set and what only a later release knows.
Options resolve_options(std::span<const Setting> volume, std::span<const Setting> own);

/// The options that a program takes, for --help.
std::string options_help(Program program);

}  // namespace rdmafs::fs
