#include "tools/admin/bench.h"

#include <algorithm>
#include <cmath>

#include "fs/system/setup.h"
#include "net/rpc/client_session.h"
#include "net/rpc/probe.h"
#include "rdma/link/transport.h"
#include "tools/admin/admin.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"
#include "tools/common/rails_json.h"

namespace rdmafs::tools {
namespace {

constexpr Duration kTrialTime = 1s;
constexpr Duration kTrialLimit = 10s;
constexpr Duration kTimeForMoreRails = 500ms;

/// Round trips of one shape, from several callers at once.
struct Trial {
  const char* name;
  uint32_t sent_bytes;
  uint32_t received_bytes;
  /// One measures latency, and more measure bandwidth. Over RDMA, a wide window gets more.
  int callers;
};

constexpr std::array kTrials{
    Trial{"small", 0, 0, 1},
    Trial{"write_4k", 4096, 0, 1},
    Trial{"read_4k", 0, 4096, 1},
    Trial{"write_1m", kMaxPayloadBytes, 0, 3},
    Trial{"read_1m", 0, kMaxPayloadBytes, 3},
};

struct Samples {
  std::vector<Duration> round_trips;
  Result<> outcome;
};

Task<> keep_echoing(Loop& loop, ClientSession& session, Trial trial, Samples& samples) {
  // The window is growing.
  for (int tries = 0; tries < 100 && !session.can_lend(trial.sent_bytes); ++tries)
    co_await sleep_for(loop, 1ms);
  const Echo::Request echo{.reply_bytes = trial.received_bytes,
                           .checked = false,
                           .payload = session.allocate(trial.sent_bytes)};
  std::ranges::fill_n(echo.payload.data(), trial.sent_bytes, 0);
  const PackedRequest request = pack_request<Echo>(echo);
  const TimePoint end = loop.now() + kTrialTime;
  for (TimePoint sent = loop.now(); sent < end; sent = loop.now()) {
    const auto reply = co_await session.call(request);
    if (!reply) {
      samples.outcome = fail(EIO, "the brick failed a request; see its log");
      co_return;
    }
    samples.round_trips.push_back(loop.now() - sent);
  }
}

Task<Result<Json>> run_trial(Loop& loop, ClientSession& session, Trial trial) {
  const TimePoint begun = loop.now();
  Samples samples;
  Scope callers(loop);
  const auto in_window = static_cast<int>(session.window_bytes() / 2 / kMaxPayloadBytes);
  for (int n = trial.callers == 1 ? 1 : std::max(trial.callers, in_window); n > 0; --n)
    callers.spawn(keep_echoing(loop, session, trial, samples));
  co_await callers.join();
  if (!samples.outcome) co_return propagate(samples.outcome);

  std::vector<Duration>& times = samples.round_trips;
  std::ranges::sort(times);
  const auto tenths = [](double value) { return std::round(value * 10) / 10; };
  const auto percentile_us = [&](size_t per_mille) {
    return tenths(static_cast<double>(times[(times.size() - 1) * per_mille / 1000] / 1.0us));
  };
  const auto bytes = static_cast<double>(times.size() * (trial.sent_bytes + trial.received_bytes));
  Json report;
  report["round_trips"] = times.size();
  report["p50_us"] = percentile_us(500);
  report["p90_us"] = percentile_us(900);
  report["p99_us"] = percentile_us(990);
  report["max_us"] = percentile_us(1000);
  report["mib_per_s"] =
      tenths(bytes / (1 << 20) / static_cast<double>((loop.now() - begun) / 1.0s));
  co_return report;
}

/// Runs every trial on the one link that the policy allows.
Task<Result<Json>> run_trials(Loop& loop, ClientSession& session, LinkPolicy policy) {
  session.set_policy(policy);
  const auto settled = co_await session.settle();
  if (!settled) co_return fail(settled.code(), "{}", session.status().reason);
  if (policy.rdma != nullptr) co_await sleep_for(loop, kTimeForMoreRails);
  Json trials;
  for (const Trial& trial : kTrials) {
    auto running = run_trial(loop, session, trial);
    const auto report = co_await within(loop, kTrialLimit, std::move(running));
    if (!report) co_return fail(ETIMEDOUT, "the link stopped answering; run `rdmafs doctor`");
    if (!*report) co_return propagate(*report);
    trials[trial.name] = **report;
  }
  co_return trials;
}

/// A link that does not work has a reason instead of trials.
Json link_report(const char* transport, const Result<Json>& trials) {
  return {{"transport", transport},
          {"reason", trials ? Json() : Json(trials.error().text())},
          {"trials", trials.value_or(Json::object())},
          {"rails", Json::array()}};
}

Result<Json> bench_brick(Admin& admin, const Survey::Brick& brick, const fs::Options& options) {
  Console& console = admin.console();
  Loop& loop = console.loop();
  std::optional<rdma::Transport> rdma;
  ClientSession session(loop, admin.network().tcp, brick.member.address, admin.network().keys,
                        {random_token()}, {.must_encrypt = [&] { return options.encryption; }});
  if (auto opened = console.run(session.open()); !opened) return propagate(opened);

  Json links = Json::array();
  const auto measure = [&](const char* transport, LinkPolicy policy) {
    links.push_back(link_report(transport, console.run(run_trials(loop, session, policy))));
    for (const RdmaDetails& rail : session.status().rails)
      links.back()["rails"].push_back(describe_rail(rail));
  };
  measure("tcp", {});
  if (options.transport == fs::Transport::kRdma) {
    measure("rdma", {.rdma = &rdma.emplace(loop, fs::rdma_config(options)), .fallback = false});
  }
  console.run_to_end(session.close());
  if (rdma) console.run_to_end(rdma->drain());
  return Json{{"address", brick.name()}, {"links", links}};
}

void print_table(const Json& brick) {
  for (const Json& link : brick["links"]) {
    fmt::print("{} over {}\n", brick["address"].get<std::string>(),
               link["transport"].get<std::string>());
    if (!link["reason"].is_null()) {
      fmt::print("  not measured: {}\n", printable(link["reason"].get<std::string>()));
      continue;
    }
    for (const Json& rail : link["rails"]) fmt::print("  {}\n", rail_text(rail));
    fmt::print("  {:<10}{:>11}{:>11}{:>11}{:>11}{:>11}\n", "", "p50 us", "p90 us", "p99 us",
               "max us", "MiB/s");
    for (const auto& trial : link["trials"].items()) {
      fmt::print("  {:<10}", trial.key());
      for (const char* column : {"p50_us", "p90_us", "p99_us", "max_us", "mib_per_s"}) {
        fmt::print("{:>11.1f}", trial.value()[column].get<double>());
      }
      fmt::print("\n");
    }
  }
}

}  // namespace

Result<Json> bench_volume(const fs::VolumeAddress& volume, const std::vector<fs::Setting>& own) {
  const auto admin = Admin::open(own);
  const auto survey = admin ? (*admin)->survey(volume) : propagate(admin);
  if (!survey) return propagate(survey);
  Json bricks = Json::array();
  for (const Survey::Brick& brick : survey->bricks) {
    const auto report =
        brick.report
            ? bench_brick(**admin, brick, brick.report->greeting.options(survey->definition, own))
            : propagate(brick.report);
    bricks.push_back(report ? *report
                            : Json{{"address", brick.name()},
                                   {"links", Json::array({link_report("tcp", report)})}});
  }
  return bricks;
}

int bench_command(Words words) {
  bool as_json = false;
  Arguments arguments("rdmafs bench",
                      "Measures the latency and the bandwidth of each link to a volume's bricks, "
                      "without FUSE or a disk. It takes about 10 seconds for each.");
  arguments.require_volume();
  arguments.flag("--json", as_json, "Print an object");
  arguments.allow_options(fs::Program::kMount);
  if (const auto status = arguments.parse(std::move(words))) return *status;

  fs::prepare_process();
  const auto bricks = bench_volume(arguments.volume(), arguments.settings());
  if (!bricks) return complain(bricks.error());
  if (as_json) {
    print_json({{"volume", arguments.volume().name}, {"bricks", *bricks}});
  } else {
    std::ranges::for_each(*bricks, print_table);
  }
  const auto measured = [](const Json& brick) {
    return std::ranges::any_of(brick["links"],
                               [](const Json& link) { return link["reason"].is_null(); });
  };
  return std::ranges::all_of(*bricks, measured) ? kSuccess : kFailure;
}

}  // namespace rdmafs::tools
