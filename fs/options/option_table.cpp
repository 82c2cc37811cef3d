#include "fs/options/option_table.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>
#include "fs/options/volume_address.h"

namespace rdmafs::fs {
namespace {

constexpr uint64_t kKiB = 1 << 10;
constexpr uint64_t kMiB = kKiB * kKiB;
constexpr uint64_t kGiB = kKiB * kMiB;
constexpr std::string_view kSizePrefixes = "KMGT";

struct TimeUnit {
  int seconds;
  /// The first is the canonical one. The others may have an s.
  std::array<std::string_view, 3> names;
};
constexpr std::array kTimeUnits{
    TimeUnit{24 * 60 * 60, {"d", "day", "day"}}, TimeUnit{60 * 60, {"h", "hr", "hour"}},
    TimeUnit{60, {"m", "min", "minute"}}, TimeUnit{1, {"s", "sec", "second"}}};

struct Quantity {
  double amount = 0;
  std::string unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
  double amount = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
  if (error != std::errc() || !std::isfinite(amount)) return std::nullopt;
  return Quantity{amount, folded(trimmed({end, text.end()}))};
}

std::string size_text(uint64_t size) {
  std::string unit;
  for (const char prefix : kSizePrefixes) {
    if (size == 0 || size % kKiB != 0) break;
    size /= kKiB;
    unit = {prefix, 'i', 'B'};
  }
  return fmt::format("{}{}", size, unit);
}

std::optional<uint64_t> parse_number(std::string_view text, uint64_t least, uint64_t most) {
  const int base = folded(text).starts_with("0x") ? 16 : 10;
  if (base == 16) text.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end() || value < least || value > most)
    return std::nullopt;
  return value;
}

OptionField number_or_auto(std::optional<uint32_t> Options::* member, uint32_t most) {
  const auto set = [=](Options& options, std::string_view text) {
    const auto value = parse_number(text, 0, most);
    if (!value && folded(text) != "auto") return false;
    options.*member = value;
    return true;
  };
  const auto get = [=](const Options& options) {
    const std::optional<uint32_t>& value = options.*member;
    return value ? std::to_string(*value) : "auto";
  };
  return {fmt::format("auto, or 0 to {}", most), set, get};
}

template <class T>
OptionField number(T Options::* member, uint64_t least, uint64_t most) {
  const auto set = [=](Options& options, std::string_view text) {
    const auto value = parse_number(text, least, most);
    if (value) options.*member = static_cast<T>(*value);
    return value.has_value();
  };
  return {fmt::format("{} to {}", least, most), set,
          [=](const Options& options) { return std::to_string(options.*member); }};
}

template <class T>
OptionField size(T Options::* member, uint64_t least, uint64_t most) {
  const auto set = [=](Options& options, std::string_view text) {
    const auto bytes = parse_size(text);
    if (!bytes || *bytes < static_cast<double>(least) || *bytes > static_cast<double>(most)) {
      return false;
    }
    options.*member = static_cast<T>(*bytes);
    return true;
  };
  return {fmt::format("{} to {}", size_text(least), size_text(most)), set,
          [=](const Options& options) { return size_text(options.*member); }};
}

/// A size for which "auto" stands for 0.
OptionField size_or_auto(uint64_t Options::* member, uint64_t least, uint64_t most) {
  const OptionField plain = size(member, least, most);
  const auto set = [=](Options& options, std::string_view text) {
    if (folded(text) != "auto") return plain.set(options, text);
    options.*member = 0;
    return true;
  };
  return {"auto, or " + plain.accepts, set, [=](const Options& options) {
            return options.*member == 0 ? "auto" : plain.get(options);
          }};
}

/// Kept to the millisecond, which is as fine as the loop's timers.
OptionField seconds(Duration Options::* member, int least, int most) {
  const auto set = [=](Options& options, std::string_view text) {
    const auto value = parse_seconds(text);
    if (!value || *value < least || *value > most) return false;
    options.*member = std::chrono::milliseconds(std::llround(*value * 1000));
    return true;
  };
  const auto get = [=](const Options& options) {
    return fmt::format("{}", std::chrono::duration<double>(options.*member).count());
  };
  return {fmt::format("{} to {} seconds", least, most), set, get};
}

/// Like seconds(), for a time that may be days.
OptionField period(Duration Options::* member, int most_days) {
  OptionField field = seconds(member, 0, most_days * kTimeUnits.front().seconds);
  field.accepts = fmt::format("0 to {}d, such as 90s, 12h or 7d", most_days);
  field.get = [=, plain = field.get](const Options& options) {
    for (const TimeUnit& unit : kTimeUnits) {
      const std::chrono::seconds one(unit.seconds);
      if (options.*member != 0s && options.*member % one == 0s)
        return fmt::format("{}{}", options.*member / one, unit.names.front());
    }
    return plain(options);
  };
  return field;
}

OptionField text(std::string Options::* member, std::string accepts) {
  const auto set = [=](Options& options, std::string_view value) {
    if (value.empty() || printable(value) != value) return false;
    options.*member = value;
    return true;
  };
  return {std::move(accepts), set, [=](const Options& options) { return options.*member; }};
}

OptionField only_if(bool (*is_valid)(std::string_view), OptionField field) {
  field.set = [=, set = field.set](Options& options, std::string_view value) {
    return is_valid(value) && set(options, value);
  };
  return field;
}

OptionField servers() {
  return only_if(
      [](std::string_view value) { return parse_servers(value).has_value(); },
      text(&Options::backup_servers, "HOST[:PORT]:HOST[:PORT]..., with IPv6 in brackets"));
}

OptionField endpoint() {
  const auto has_port = [](std::string_view value) {
    const auto address = Address::parse(value);
    return address && value.ends_with(fmt::format(":{}", address->port));
  };
  return only_if(has_port, text(&Options::metrics, "HOST:PORT"));
}

/// The first word for each value is its canonical one.
template <class T>
OptionField choice(T Options::* member, std::string accepts,
                   const std::vector<std::pair<std::string_view, T>>& words) {
  using Word = std::pair<std::string_view, T>;
  const auto set = [=](Options& options, std::string_view text) {
    const auto word = std::ranges::find(words, folded(text), &Word::first);
    if (word == words.end()) return false;
    options.*member = word->second;
    return true;
  };
  const auto get = [=](const Options& options) {
    return std::string(std::ranges::find(words, options.*member, &Word::second)->first);
  };
  return {std::move(accepts), set, get};
}

OptionField toggle(bool Options::* member) {
  return choice(member, "on or off",
                {{"on", true},
                 {"yes", true},
                 {"true", true},
                 {"1", true},
                 {"enable", true},
                 {"off", false},
                 {"no", false},
                 {"false", false},
                 {"0", false},
                 {"disable", false}});
}

OptionField transport() {
  return choice(&Options::transport, "rdma or tcp",
                {{"rdma", Transport::kRdma},
                 {"tcp", Transport::kTcp},
                 {"tcp,rdma", Transport::kRdma},
                 {"rdma,tcp", Transport::kRdma}});
}

OptionField compression() {
  return choice(&Options::compression, "off, zstd or auto",
                {{"off", Compression::kOff},
                 {"zstd", Compression::kZstd},
                 {"auto", Compression::kAuto},
                 {"no", Compression::kOff},
                 {"false", Compression::kOff},
                 {"0", Compression::kOff},
                 {"on", Compression::kZstd},
                 {"yes", Compression::kZstd},
                 {"true", Compression::kZstd},
                 {"1", Compression::kZstd}});
}

OptionField log_level() {
  return choice(&Options::log_level, "debug, info, warning or error",
                {{"debug", LogLevel::kDebug},
                 {"info", LogLevel::kInfo},
                 {"warning", LogLevel::kWarning},
                 {"error", LogLevel::kError},
                 {"trace", LogLevel::kDebug},
                 {"warn", LogLevel::kWarning},
                 {"critical", LogLevel::kError}});
}

}  // namespace

std::optional<double> parse_size(std::string_view text) {
  auto size = parse_quantity(text);
  if (!size) return std::nullopt;
  if (size->unit.empty() || size->unit == "b") return size->amount;
  for (const char prefix : folded(kSizePrefixes)) {
    size->amount *= kKiB;
    for (const char* suffix : {"", "b", "ib"}) {
      if (size->unit == prefix + std::string(suffix)) return size->amount;
    }
  }
  return std::nullopt;
}

std::optional<double> parse_seconds(std::string_view text) {
  const auto time = parse_quantity(text);
  if (!time) return std::nullopt;
  if (time->unit.empty()) return time->amount;
  if (time->unit == "ms") return time->amount / 1000;
  for (const TimeUnit& unit : kTimeUnits) {
    for (const std::string_view name : unit.names) {
      if (time->unit == name || (name.size() > 1 && time->unit == std::string(name) + "s"))
        return time->amount * unit.seconds;
    }
  }
  return std::nullopt;
}

std::span<const Option> option_table() {
  using enum OptionScope;
  constexpr int kDaySeconds = 24 * 60 * 60;
  static const auto kTable = std::to_array<Option>({
      {"transport", "config.transport", kVolume, transport(),
       "rdma uses RDMA whenever it works and TCP meanwhile. tcp never touches RDMA."},
      {"fallback", "", kVolume, toggle(&Options::fallback),
       "When off, no file traffic goes over TCP: while RDMA does not work, a mount fails and calls "
       "wait."},
      {"compression", "", kVolume, compression(),
       "zstd on TCP links. auto uses it only while the link is slower than the compressor and the "
       "data shrinks."},
      {"checksums", "", kVolume, toggle(&Options::checksums),
       "Checks every request and reply from end to end, and sends again what arrives damaged."},
      {"encryption", "", kVolume, toggle(&Options::encryption),
       "Encrypts every link, TCP and RDMA. On a volume or a brick it is required of everybody, "
       "whatever a mount says. Encrypted links are not compressed."},
      {"copy-threads", "", kHost, number_or_auto(&Options::copy_threads, 64),
       "Threads that copy and check payloads of 256KiB or more; 0 leaves that to the loop. auto is "
       "0 below four cores and in the library, and otherwise half of the cores, up to 8."},
      {"busy-poll", "", kHost, number(&Options::busy_poll_us, 0, 10'000),
       "Microseconds for which a busy loop polls before it sleeps. 0 saves processor time and "
       "slows lone requests. The library never polls."},
      {"rdma.device", "", kHost, text(&Options::rdma_device, "a device name"),
       "The adapter to use, such as mlx5_0. By default, routes pick the fastest ones."},
      {"rdma.port", "", kBrick, number(&Options::rdma_port, 0, UINT16_MAX),
       "The RDMA listener's port, which clients learn over TCP. 0 picks a free one."},
      {"rdma.tos", "", kVolume, number(&Options::rdma_tos, 0, UINT8_MAX),
       "The traffic class of RDMA packets. 0 leaves it to the adapter."},
      {"rdma.send-count", "transport.rdma.work-request-send-count", kVolume,
       number(&Options::rdma_send_count, 4, 1 << 20), "Send buffers per connection."},
      {"rdma.recv-count", "transport.rdma.work-request-recv-count", kVolume,
       number(&Options::rdma_recv_count, 4, 1 << 20), "Receive buffers per connection."},
      {"rdma.buffer-size", "", kVolume, size(&Options::rdma_buffer_bytes, 4 * kKiB, kMiB),
       "The size of each such buffer. A message that fits one travels in a single SEND."},
      {"rdma.cq-size", "", kVolume, number(&Options::rdma_cq_size, 0, INT_MAX),
       "Completion queue entries to ask for; an adapter may grant fewer. 0 derives it from the "
       "buffer counts."},
      {"rdma.bulk-size", "", kVolume, size(&Options::rdma_bulk_bytes, kMiB, kGiB),
       "Registered memory for large transfers that a link starts with. A busy one grows to what "
       "its port's speed needs."},
      {"rdma.memory-limit", "", kHost,
       size_or_auto(&Options::rdma_memory_limit_bytes, kMiB, kKiB * kGiB),
       "The most memory that the process pins. Near it, new connections get smaller pools, then "
       "TCP. auto is an eighth of the host's memory, and at least 1GiB."},
      {"key-file", "", kHost, text(&Options::key_file, "a path"),
       "The volume key, or for a client, an issued one."},
      {"log-file", "", kHost, text(&Options::log_file, "a path"),
       "Where to log. By default standard error, or syslog for a mount in the background."},
      {"log-level", "", kHost, log_level(), "The least serious events to log."},
      {"metrics", "", kHost, endpoint(),
       "Where to serve Prometheus's metrics, at /metrics. Anybody who can reach it can read them."},
      {"attribute-timeout", "", kVolume, seconds(&Options::attribute_timeout, 0, kDaySeconds),
       "How long a mount may cache attributes and listings."},
      {"entry-timeout", "", kVolume, seconds(&Options::entry_timeout, 0, kDaySeconds),
       "How long a mount may cache which file a name leads to."},
      {"negative-timeout", "", kVolume, seconds(&Options::negative_timeout, 0, kDaySeconds),
       "How long a mount may cache that a name does not exist."},
      {"delegations", "", kVolume, toggle(&Options::delegations),
       "Keeps names and attributes past those timeouts, until the brick says that they change."},
      {"lease-timeout", "", kBrick, seconds(&Options::lease_timeout, 2, 3600),
       "How long a silent client keeps its locks, and the longest grace period after a restart."},
      {"trash-time", "", kBricks, period(&Options::trash_time, 3650),
       "How long files that are removed or renamed over can be restored. 0 keeps none."},
      {"scrub-interval", "", kBricks, period(&Options::scrub_interval, 3650),
       "How often each brick checks all of its data. With 0, only `rdmafs volume scrub` does."},
      {"scrub-rate", "", kBricks, size(&Options::scrub_rate_bytes, 64 * kKiB, kKiB * kGiB),
       "How much each brick reads per second while it does."},
      {"backup-volfile-servers", "backupvolfile-server", kMount, servers(),
       "Other bricks to ask for the volume, if the one in its address does not answer."},
      {"etcd.ca-file", "", kBrick, text(&Options::etcd_ca_file, "a path"),
       "The authority that signed etcd's certificates. By default, the system's."},
      {"etcd.cert-file", "", kBrick, text(&Options::etcd_cert_file, "a path"),
       "The certificate to show to etcd."},
      {"etcd.key-file", "", kBrick, text(&Options::etcd_key_file, "a path"),
       "That certificate's private key."},
      {"etcd.credentials-file", "", kBrick, text(&Options::etcd_credentials_file, "a path"),
       "A file with the line USER:PASSWORD, for an etcd that asks for one."},
  });
  return kTable;
}

std::string folded(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    if (c == '_') c = '-';
  }
  return result;
}

}  // namespace rdmafs::fs
