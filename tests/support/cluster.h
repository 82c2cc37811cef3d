#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <list>
#include <optional>
#include <string>

#include <map>
#include "tests/support/etcd.h"
#include "tests/support/files.h"
#include "tests/support/loop_disk.h"
#include "tests/support/process.h"
#include "tests/support/sandbox.h"

namespace rdmafs::test {

/// How much work a test does: `small` in the lab and under sanitizers, which are slow; `full` with
/// RDMAFS_TEST_FULL=1; otherwise `usual`.
size_t sized(size_t small, size_t usual, size_t full);

struct Shape {
  size_t groups = 1;
  size_t copies = 1;
  /// Mounts are of a subvolume whose home is the last group. The first bricks are then that
  /// group's, and `brick` is a link to the subvolume's directory.
  bool is_in_subvolume = false;
};

/// What tests that hold for any volume run on: one brick, or RDMAFS_TEST_SHAPE=GROUPSxCOPIES,
/// perhaps with `-subvolume` after it.
Shape chosen_shape();

/// One of our programs, whose output goes to NAME.log. When it is destroyed, it must not have
/// ended by itself, and must then end cleanly.
class Daemon : Immovable {
 public:
  [[nodiscard]] std::string log() const { return read_file(name_ + ".log"); }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_started() const { return process_.has_value(); }
  Process& process() { return process_.value(); }

  /// As kill -9 does.
  void crash() { process_.reset(); }

 protected:
  explicit Daemon(std::string name) : name_(std::move(name)) {}
  ~Daemon() = default;

  void launch(const std::string& command, const std::function<bool()>& ready);
  void expect_clean_exit();

  std::string name_;
  std::optional<Process> process_;
};

/// A brick that serves the folder of its name.
class Brick : public Daemon {
 public:
  Brick(std::string name, uint16_t port, std::string arguments, std::string first_runner = "");
  ~Brick() { stop(); }

  /// Returns once it listens.
  void start();
  void stop();
  void restart() {
    crash();
    start();
  }

  [[nodiscard]] std::string address() const;
  [[nodiscard]] std::string command() const;

  /// Goes before the command at each start.
  std::string runner;

 private:
  uint16_t port_;
  std::string arguments_;
};

/// A mount on the folder of its name.
class Mount : public Daemon {
 public:
  /// Mounts in the foreground.
  Mount(std::string name, const std::string& volume, const std::string& options,
        const std::string& runner = "");
  /// Takes over a mount that a command has left in the background.
  explicit Mount(std::string name);
  ~Mount() { unmount(); }

  void unmount();
  /// `rdmafs restart`, which must succeed.
  void restart();

  /// What a jq filter makes of `rdmafs status --json`.
  [[nodiscard]] std::string status(const std::string& filter) const;
  [[nodiscard]] size_t rpcs() const { return std::stoul(status(".rpcs")); }
};

bool is_mounted(const std::string& name);

/// Runs a test in a sandbox, in an empty folder that holds the file `key`, with our programs first
/// on the PATH. Afterwards it stops them, and fails the test if a sanitizer has reported on any.
class ClusterTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Starts a brick on the next free port. Its folder is made if it is missing.
  Brick& add_brick(const std::string& name = "brick",
                   const std::string& arguments = "--volume vol");

  /// Starts the bricks of the volume `vol`, in the folders brick, brick1, brick2 and so on.
  void create_volume(Shape shape = chosen_shape(), const std::string& arguments = "");
  /// `rdmafs COMMAND VOLUME ARGUMENTS`, through any brick that runs.
  std::string admin_command(const std::string& command, const std::string& arguments = "");
  void await_healing() { sh("timeout 100 " + admin_command("volume heal", "--wait")); }
  Etcd& start_etcd(EtcdOptions options) { return etcd_.emplace(std::move(options)); }
  /// Starts one member, unless some run.
  Etcd& etcd() { return etcd_ ? *etcd_ : start_etcd({}); }

  /// Mounts through the first brick, or any other. In the lab, it uses RDMA or nothing.
  Mount& add_mount(const std::string& name, const std::string& options = "",
                   const std::string& path = "/vol");

  /// Mounts a filesystem of the kernel's until the test ends.
  void mount_local(const std::string& arguments, const std::string& point);

  /// Gives a brick that is yet to start a disk of its own.
  LoopDisk& add_disk(const std::string& name, const DiskSpec& spec = {}) {
    return disks_.try_emplace(name, name, spec).first->second;
  }
  LoopDisk& disk_of(const Brick& brick) { return disks_.at(brick.name()); }
  /// Kills such a brick, and takes from its disk all that was not synced.
  void cut_power(Brick& brick) {
    brick.crash();
    disk_of(brick).lose_power();
  }

  /// Of a brick from create_volume().
  static std::string brick_name(size_t index) {
    return index == 0 ? "brick" : fmt::format("brick{}", index);
  }
  [[nodiscard]] size_t brick_count() const { return bricks_.size(); }
  /// As an option.
  [[nodiscard]] std::string backup_servers() const;
  [[nodiscard]] static std::string volume(const std::string& path = "/vol");
  Brick& brick(size_t index = 0) { return bricks_.at(index); }

  /// Goes before the commands that start bricks and mounts, and create the volume.
  std::string runner_;

 private:
  std::optional<Etcd> etcd_;
  /// What mounts add to the volume's name.
  std::string subvolume_;
  std::deque<Brick> bricks_;
  std::list<Mount> mounts_;
  std::vector<std::string> local_mounts_;
  std::map<std::string, LoopDisk> disks_;
};

/// A volume of the chosen shape, mounted on a/ and on b/, with default options.
class TwoMounts : public ClusterTest {
 protected:
  void SetUp() override { start(); }
  void start(const std::string& brick_options = "");

  Mount& a() { return *a_; }
  Mount& b() { return *b_; }

 private:
  Mount* a_ = nullptr;
  Mount* b_ = nullptr;
};

}  // namespace rdmafs::test
