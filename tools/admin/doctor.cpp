#include <fcntl.h>

#include <algorithm>

#include "fs/options/volume_address.h"
#include "fs/protocol/greeting.h"
#include "fs/system/setup.h"
#include "net/base/small_file.h"
#include "net/link/sealed_link.h"
#include "net/link/tcp.h"
#include "net/rpc/handshake.h"
#include "net/rpc/notices.h"
#include "net/rpc/probe.h"
#include "rdma/doctor/checks.h"
#include "rdma/link/transport.h"
#include "rdma/verbs/verbs.h"
#include "tools/admin/bench.h"
#include "tools/admin/fabric_report.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/mounts.h"

namespace rdmafs::tools {
namespace {

using rdma::Finding;
using rdma::Verdict;
using Findings = std::vector<Finding>;

constexpr Duration kStepLimit = 4s;

bool is_fault(const Finding& finding) { return finding.verdict == Verdict::kFault; }

Finding examine_fuse() {
  const int code = check_fd(::open("/dev/fuse", O_RDWR | O_CLOEXEC)).code();
  const char* remedy = code == EACCES || code == EPERM
                           ? "run as root, or give this user access to it"
                           : "run `modprobe fuse`; in a container, pass the device in";
  const Result<> opened =
      code == 0 ? Result<>()
                : fail(code, "cannot open /dev/fuse: {}; {}", errno_text(code), remedy);
  return Finding::of("host", "fuse", opened, "/dev/fuse can be opened");
}

/// Empty if there is no such file.
std::optional<Finding> examine_key_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  const bool is_open = (status.st_mode & (S_IROTH | S_IWOTH)) != 0;
  if (!is_open && (status.st_mode & (S_IRGRP | S_IWGRP)) == 0)
    return Finding{"host", "key file", Verdict::kOk, "only its owner can read " + path};
  return Finding{
      "host", "key file", Verdict::kWarning,
      fmt::format("{} can use {}, and so act as root on the volume; run `chmod 600` on it",
                  is_open ? "every user" : fmt::format("the group {}", status.st_gid), path)};
}

Task<Result<RdmaOffer>> await_offer(Link& tcp) {
  while (true) {
    auto frame = co_await tcp.receive();
    if (!frame) co_return fail(frame.code(), "{}; see the brick's log", frame.error().text());
    if (auto offer = notice_in<RdmaOffer>(*frame)) co_return check_offer(std::move(*offer));
  }
}

/// Takes a mount's steps towards one brick, and stops at the first that fails.
class BrickChecks {
 public:
  BrickChecks(UvLoop& loop, rdma::Verbs& verbs, fs::VolumeAddress volume,
              std::vector<fs::Setting> settings)
      : loop_(loop), verbs_(verbs), volume_(std::move(volume)), settings_(std::move(settings)) {}

  Task<Findings> run() {
    const Token no_ticket{};
    TcpDialer dialer(loop_);
    auto tcp = co_await dialer.dial(volume_.brick, no_ticket, kStepLimit);
    if (!note("tcp", tcp, "connected")) co_return findings_;
    const auto options = co_await join(*tcp);
    if (!note("key", options,
              "proved both ways, for the volume " + volume_.name +
                  ((*tcp)->is_encrypted() ? ", encrypted" : "")))
      co_return findings_;

    if (options->transport == fs::Transport::kRdma) {
      co_await examine_rdma(**tcp, *options);
    } else {
      note("rdma", Result<>(), "not tried, because transport=tcp");
    }
    co_await say_goodbye(loop_, **tcp);
    co_return findings_;
  }

  /// Empty unless the key was proved.
  [[nodiscard]] const std::optional<fs::Greeting>& greeting() const { return greeting_; }

 private:
  /// Returns whether the step passed.
  template <class T>
  bool note(std::string check, const Result<T>& outcome, std::string if_well) {
    findings_.push_back(Finding::of(volume_.brick.text(), std::move(check),
                                    outcome ? Result<>() : propagate(outcome), std::move(if_well)));
    return outcome.has_value();
  }

  /// The options that a mount would have.
  Task<Result<fs::Options>> join(LinkPtr& tcp) {
    const fs::Options own = fs::resolve_options({}, settings_);
    const auto key = Key::load(own.key_file);
    if (!key) co_return propagate(key);
    const Join request{random_token(), volume_.name};
    const auto welcome = co_await shake_hands(loop_, tcp, *key, request, own.encryption);
    if (!welcome) co_return propagate(welcome);
    const auto greeting = decode<fs::Greeting>(welcome->greeting);
    if (!greeting) co_return propagate(greeting);
    if (!greeting->definition || !greeting->definition->check()) co_return malformed();
    greeting_ = *greeting;
    co_return greeting->options(*greeting->definition, settings_);
  }

  Task<Result<RdmaOffer>> ask_for_offer(Link& tcp) {
    tcp.send(notice_frame(RdmaWanted{}));
    auto waiting = await_offer(tcp);
    auto offer = co_await within(loop_, kStepLimit, std::move(waiting));
    co_return offer ? std::move(*offer) : no_offer();
  }

  Task<> examine_rdma(Link& tcp, fs::Options options) {
    auto offer = co_await ask_for_offer(tcp);
    const size_t count = offer ? offer->addresses.size() : 0;
    if (!note("rdma offer", offer, fmt::format("{} address{}", count, count == 1 ? "" : "es")))
      co_return;

    rdma::Transport transport(loop_, fs::rdma_config(options), verbs_);
    const auto usable = co_await transport.check_host();
    if (!usable) {
      note("rdma connect", usable, {});
      co_return;
    }
    bool any_works = false;
    const std::vector<Address> addresses = offer->addresses;
    for (const Address& address : addresses) {
      const auto fresh = co_await ask_for_offer(tcp);  // A ticket is good for one connection.
      const Token ticket = fresh ? fresh->ticket : offer->ticket;
      const bool works = co_await examine_address(tcp, transport, address, ticket);
      any_works |= works;
    }
    if (any_works) excuse(findings_);
    co_await transport.drain();
  }

  Task<bool> examine_address(const Link& tcp, Dialer& dialer, Address address, Token ticket) {
    const TimePoint begun = loop_.now();
    auto link = co_await dialer.dial(address, ticket, kStepLimit);
    if (link) *link = seal(loop_, std::move(*link), tcp.secret_for(ticket), LinkEnd::kDialled);
    const RdmaDetails granted = link ? *(*link)->rdma_details() : RdmaDetails();
    if (!note(
            "rdma connect", link,
            fmt::format("to {} from {} at {:g} Gbit/s, CQ {}, {} credits, {} KiB pinned, in {} ms",
                        address.text(), granted.port.name, granted.port.speed_mbit / 1000.0,
                        granted.cq_granted, granted.credits, granted.pinned_bytes >> 10,
                        (loop_.now() - begun) / 1ms))) {
      co_return false;
    }
    static constexpr std::array kSteps{std::pair(Probe::kSmallSend, "small SEND"),
                                       std::pair(Probe::kLargeRead, "large READ"),
                                       std::pair(Probe::kLargeWrite, "large WRITE")};
    for (const auto& step : kSteps) {
      const auto passed = co_await probe(loop_, **link, step.first, kStepLimit);
      if (!note(step.second, passed, "arrived intact")) co_return false;
    }
    co_return true;
  }

  UvLoop& loop_;
  rdma::Verbs& verbs_;
  const fs::VolumeAddress volume_;
  const std::vector<fs::Setting> settings_;
  std::optional<fs::Greeting> greeting_;
  Findings findings_;
};

/// The bricks that the address names until one lets us in, and then the others. Returns the options
/// of a mount.
fs::Options examine_volume(rdma::Verbs& verbs, const fs::VolumeAddress& volume,
                           const std::vector<fs::Setting>& settings, Findings& findings) {
  UvLoop loop;
  std::vector<Address> examined;
  const auto examine = [&](const Address& address) {
    BrickChecks checks(loop, verbs, {address, volume.name}, settings);
    std::ranges::move(loop.run(checks.run()), std::back_inserter(findings));
    examined.push_back(address);
    return checks.greeting();
  };
  fs::Options own = fs::resolve_options({}, settings);
  std::optional<fs::Greeting> first;
  for (const Address& address : volume.servers(own)) {
    if (!first) first = examine(address);
  }
  if (!first) return own;
  for (const fs::Member& member : first->definition->bricks()) {
    if (member.id != first->brick && std::ranges::count(examined, member.address) == 0)
      examine(member.address);
  }
  return first->options(*first->definition, settings);
}

const char* name_of(Verdict verdict) {
  constexpr std::array kNames{"ok", "warning", "fault"};
  return kNames.at(static_cast<size_t>(verdict));
}

void print_findings_text(const Findings& findings) {
  std::string subject;
  for (const Finding& finding : findings) {
    if (std::exchange(subject, finding.subject) != finding.subject) fmt::print("{}\n", subject);
    fmt::print("  {:<9}{:<15}{}\n", name_of(finding.verdict), finding.check,
               printable(finding.detail));
  }
}

Json findings_json(const Findings& findings, bool healthy) {
  Json report{{"ok", healthy}, {"checks", Json::array()}};
  for (const Finding& finding : findings) {
    report["checks"].push_back({{"subject", finding.subject},
                                {"check", finding.check},
                                {"result", name_of(finding.verdict)},
                                {"detail", finding.detail}});
  }
  return report;
}

/// The devices are described before and after the measuring, which shows what their counters did.
Result<> write_report(const std::string& path, Json report, rdma::Verbs& verbs,
                      const Result<fs::VolumeAddress>& volume,
                      const std::vector<fs::Setting>& settings) {
  report["version"] = RDMAFS_VERSION;
  report["host"] = describe_host(verbs);
  report["devices"] = describe_devices(verbs);
  if (volume) {
    const auto measured = bench_volume(*volume, settings);
    report["bench"] = measured ? *measured : Json();
    report["devices_after_bench"] = describe_devices(verbs);
  }
  const auto written =
      write_small_file(AT_FDCWD, path, json_text(report, 2) + "\n", IfExists::kFail);
  return written ? written : propagate(written, "cannot write the report to " + path);
}

}  // namespace

int doctor_command(Words words) {
  std::string source;
  bool as_json = false;
  std::string report_file;
  Arguments arguments("rdmafs doctor",
                      "Checks this host's RDMA and FUSE, then each step of the way to a volume. "
                      "Exits with 1 if it finds a fault.");
  arguments.allow("VOLUME", source,
                  "HOST[:PORT],...:/NAME, or a mount point (default: this host only)");
  arguments.flag("--json", as_json, "Print an object");
  arguments.allow(
      "--report", report_file,
      "Also write the findings, the adapters' details and a measurement of each link to "
      "this new file. It holds no secret");
  arguments.allow_options(fs::Program::kMount);
  if (const auto status = arguments.parse(std::move(words))) return *status;
  const auto volume = find_volume(source, Wanted::kWholeVolume);
  if (!source.empty() && !volume) return complain(volume.error(), kWrongUsage);
  if (!report_file.empty() && ::access(report_file.c_str(), F_OK) == 0)
    return complain({EEXIST, report_file + " exists; give --report a new name"}, kWrongUsage);

  fs::prepare_process();
  rdma::Verbs& verbs = rdma::system_verbs();
  Findings of_bricks;
  const fs::Options options = volume
                                  ? examine_volume(verbs, *volume, arguments.settings(), of_bricks)
                                  : fs::resolve_options({}, arguments.settings());
  Findings findings = check_host_setup(verbs, fs::rdma_config(options));
  if (options.transport == fs::Transport::kTcp) excuse(findings);
  if (const auto key = examine_key_file(fs::resolve_options({}, arguments.settings()).key_file))
    findings.insert(findings.begin(), *key);
  findings.insert(findings.begin(), examine_fuse());
  std::ranges::move(of_bricks, std::back_inserter(findings));

  const bool healthy = std::ranges::none_of(findings, is_fault);
  as_json ? print_json(findings_json(findings, healthy)) : print_findings_text(findings);
  if (!report_file.empty()) {
    std::fflush(stdout);
    const auto written = write_report(report_file, findings_json(findings, healthy), verbs, volume,
                                      arguments.settings());
    if (!written) return complain(written.error());
  }
  return healthy ? kSuccess : kFailure;
}

}  // namespace rdmafs::tools
