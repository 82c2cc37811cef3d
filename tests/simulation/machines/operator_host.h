#pragma once

#include "net/loop/jobs.h"
#include "tests/simulation/machines/program.h"
#include "tools/admin/admin.h"

namespace rdmafs::simulation {

/// The machine on which an administrator's commands run. They block, so each has a Fiber. None may
/// be running when this is destroyed.
class OperatorHost final : public tools::Console {
 public:
  using Command = std::function<Result<>(tools::Admin&)>;

  OperatorHost(Machine& host, Network& network) : machine(host), program_(network, host) {}

  Task<Result<>> command(std::string words, Command act) {
    machine.history.note(machine.name, "rdmafs {}", words);
    const std::function blocking = [this, act] {
      tools::Admin admin(*this, machine.key_file, {});
      return act(admin);
    };
    auto outcome = co_await offload(program_.loop, JobClass::kBackground, blocking);
    machine.history.note(machine.name, "{}: {}", words, outcome ? "done" : outcome.error().text());
    co_return outcome;
  }

  Loop& loop() override { return program_.loop; }
  Dialer& tcp() override { return program_.tcp; }
  void run_to_end(Task<> task) override {
    Scope scope(program_.loop);
    scope.spawn(std::move(task));
    Fiber::wait_until([&] { return scope.empty(); });
  }
  void print(std::string_view line) override { machine.history.note(machine.name, "{}", line); }
  void show_progress(const std::function<std::string()>& describe) override { describe(); }

  Machine& machine;

 private:
  Program program_;
};

}  // namespace rdmafs::simulation
