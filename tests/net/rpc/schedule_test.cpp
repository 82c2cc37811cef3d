#include <cstdlib>

#include "tests/net/rpc/world.h"

// Seeded schedules of faults under load. A failure names its seed, and this runs it again, exactly:
//
//     RDMAFS_FIRST_SEED=1234 RDMAFS_SEEDS=1 bin/net_test --gtest_filter='Schedules.*'

namespace rdmafs::test {
namespace {

uint64_t setting(const char* name, uint64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : usual;
}

template <class T>
T one_of(sim::SimLoop& loop, std::initializer_list<T> choices) {
  return choices.begin()[loop.below(choices.size())];
}

rdma::Config draw_config(sim::SimLoop& loop) {
  return {.send_count = one_of(loop, {4U, 5U, 64U}),
          .recv_count = one_of(loop, {4U, 7U, 64U}),
          .buffer_bytes = one_of(loop, {4096U, 8192U, 20'000U}),
          .cq_size = one_of(loop, {0U, 8U, 524288U}),
          .bulk_bytes = one_of(loop, {1U << 20, 4U << 20})};
}

class Schedule {
 public:
  explicit Schedule(uint64_t seed)
      : dice_(~seed),
        profile_(one_of(dice_, {sim::Profile(), sim::Profile::small_cq(), sim::Profile::iwarp(),
                                sim::Profile::mlx5(), sim::Profile::bnxt_re(),
                                sim::Profile::irdma(), sim::Profile::cxgb4()})),
        world_(profile_, seed, draw_config(dice_)),
        fair_{.gives_up = dice_.below(2) == 0,
              .most_latency = one_of<Duration>(dice_, {5us, 100us, 3ms}),
              .most_send_delay = one_of<Duration>(dice_, {0us, 50us, 5ms}),
              .most_receive_delay = one_of<Duration>(dice_, {0us, 50us, 5ms}),
              .races = dice_.below(2) == 0} {
    world_.service.is_encrypted = seed % 4 == 2;
  }

  /// Returns a digest of the run.
  uint64_t run() {
    world_.fabric.weather = fair_;
    world_.tcp.most_latency = one_of<Duration>(dice_, {50us, 20ms});
    for (uint64_t count = 1 + dice_.below(2); count > 0; --count) add_client();
    world_.loop.pass(500ms);
    for (const World::Client& client : world_.clients) {
      EXPECT_EQ(client.session.status().failovers, 0) << "before any fault";
    }
    for (uint64_t count = 1 + dice_.below(4); count > 0; --count) {
      world_.loop.pass(dice_.up_to(2s));
      strike();
      if (dice_.below(4) == 0) strike();
      world_.loop.pass(dice_.up_to(one_of<Duration>(dice_, {300ms, 5s})));
      repair();
    }
    check();
    return world_.loop.history() + world_.service.runs.size();
  }

 private:
  void add_client() {
    const bool fallback = dice_.below(8) != 0;
    pauses_bounded_ &= fallback;
    World::Client& client = *world_.mount(draw_config(dice_), fallback).value();
    // Some loads fill every slot; those have slower calls, so that all schedules cost alike.
    const int callers = one_of(dice_, {1, 6, 70});
    loads_.push_back(
        &world_.start(client, {.callers = callers,
                               .draw = world_.mixed_calls(std::min<Duration>(callers * 50ms, 1s)),
                               .most_patience = 500ms}));
  }

  void strike() {
    sim::Weather& weather = world_.fabric.weather;
    const bool at_client = dice_.below(2) == 0;
    sim::Host& host = at_client ? world_.client_host : world_.brick_host;
    const std::string device = at_client ? "sim0" : "sim1";
    const bool present = !host.devices.back().removed;
    switch (dice_.below(9)) {
      case 0:
        weather.drop_from_bytes = 0;
        break;
      case 1:
        weather.drop_from_bytes = 1500;
        break;
      case 2:
        weather.drop_data = true;
        break;
      case 3:
        weather.loss_percent = one_of(dice_, {1, 10, 40});
        break;
      case 4:
        if (present) host.remove_device(device);
        break;
      case 5:
        if (present) host.set_port(device, 1, rdma::PortState::kDown);
        break;
      case 6:
        host.fail_call(dice_.below(30), one_of(dice_, {ENOMEM, EIO}), dice_.below(2) == 0);
        break;
      case 7:
        world_.tcp.reset_connections();
        break;
      default:
        world_.tcp.set_stalled(true);
        pauses_bounded_ = false;
    }
  }

  void repair() {
    world_.fabric.weather = fair_;
    world_.tcp.set_stalled(false);
    repair(world_.client_host, "sim0", World::kClientAddress);
    repair(world_.brick_host, "sim1", World::kBrickAddress);
  }

  void repair(sim::Host& host, const char* device, const char* address) {
    host.stop_failing();
    if (host.devices.back().removed) host.add_device(device, profile_, {{address}});
    host.set_port(device, 1, rdma::PortState::kActive);
  }

  void check() {
    const TimePoint deadline = world_.loop.now() + 30s;
    EXPECT_TRUE(world_.finish_loads()) << "a call was never answered";
    for (const World::Load* load : loads_) {
      // With more callers than slots, calls also wait for each other.
      if (pauses_bounded_ && load->callers <= kMaxSlots) {
        EXPECT_LE(load->longest_call / 1ms, 5000);
      }
    }
    for (World::Client& client : world_.clients) {
      EXPECT_TRUE(world_.reaches(client, LinkInUse::kRdma, deadline - world_.loop.now()))
          << client.reason();
      EXPECT_THAT(world_.call_and_wait(client, {.request_bytes = 50'000}), Succeeds());
      EXPECT_EQ(client.times_forgotten, 0);
    }
    world_.clients.clear();
    EXPECT_TRUE(world_.loop.until([&] { return world_.brick_counters().pinned_bytes == 0; }, 10s));
  }

  sim::SimLoop dice_;  // Apart from the world's, so that the schedule survives changes to the code.
  const sim::Profile profile_;
  World world_;
  const sim::Weather fair_;
  std::vector<World::Load*> loads_;
  bool pauses_bounded_ = true;
};

TEST(Schedules, EveryCallRunsOnceAndRdmaComesBack) {
  const uint64_t first = setting("RDMAFS_FIRST_SEED", 1);
  const uint64_t count = setting("RDMAFS_SEEDS", RDMAFS_SANITIZED ? 30 : 500);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Schedule(seed).run();
    ASSERT_FALSE(HasFailure()) << "with seed " << seed;
  }
}

TEST(Schedules, BulkRepliesShareAnArenaTooSmallToLend) { Schedule(5345).run(); }

TEST(Schedules, ASeedReplaysExactly) {
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    const uint64_t digest = Schedule(seed).run();
    EXPECT_EQ(Schedule(seed).run(), digest);
    EXPECT_NE(Schedule(seed + 100).run(), digest);
  }
}

}  // namespace
}  // namespace rdmafs::test
