#include "tests/support/cluster.h"

#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include <csignal>
#include <cstdlib>

#include "net/base/address.h"

namespace rdmafs::test {
namespace {

/// Where sanitizers write, since a mount in the background has no standard error.
std::string reports_folder() { return sandbox_folder() + "/reports"; }

class SandboxEnvironment : public testing::Environment {
  void SetUp() override {
    const char* path = std::getenv("PATH");
    const std::string ours = fmt::format("{}:{}:/usr/sbin", RDMAFS_BIN_DIR, path ? path : "/bin");
    setenv("PATH", ours.c_str(), 1);
    setenv("LC_ALL", "C", 1);
    umask(022);
    enter_sandbox();
    const std::string options =
        fmt::format("log_path={}/report:handle_abort=1:print_stacktrace=1", reports_folder());
    for (const char* name : {"ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"})
      setenv(name, options.c_str(), 1);
    start_launcher();
  }
};

[[maybe_unused]] const auto* const kEnvironment =
    testing::AddGlobalTestEnvironment(new SandboxEnvironment);

bool is_full_size() { return std::getenv("RDMAFS_TEST_FULL") != nullptr; }

/// The default follows the host's cores. So the runs under sanitizers and on chosen shapes have
/// copy threads on any host.
std::string copy_threads() {
  return RDMAFS_SANITIZED || std::getenv("RDMAFS_TEST_SHAPE") != nullptr ? "copy-threads=2," : "";
}

std::string absolute(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> here(get_current_dir_name(), std::free);
  return fmt::format("{}/{}", here.get(), name);
}

}  // namespace

size_t sized(size_t small, size_t usual, size_t full) {
  if (is_full_size()) return full;
  return RDMAFS_SANITIZED || in_lab() ? small : usual;
}

Shape chosen_shape() {
  const char* text = std::getenv("RDMAFS_TEST_SHAPE");
  if (text == nullptr) return {};
  const std::string shape = text;
  return {std::stoul(shape), std::stoul(shape.substr(shape.find('x') + 1)),
          shape.ends_with("-subvolume")};
}

void Daemon::launch(const std::string& command, const std::function<bool()>& ready) {
  process_.emplace("exec " + command, name_ + ".log", name_ + ".log");
  if (!eventually([&] { return ready() || !process_->running(); }) || !process_->running()) {
    throw std::runtime_error(fmt::format("did not start: {}\n{}", command, log()));
  }
}

void Daemon::expect_clean_exit() {
  EXPECT_EQ(process_->wait(), 0) << name_ << " did not end cleanly";
  process_.reset();
}

Brick::Brick(std::string name, uint16_t port, std::string arguments, std::string first_runner)
    : Daemon(std::move(name)),
      runner(std::move(first_runner)),
      port_(port),
      arguments_(std::move(arguments)) {
  mkdir(name_.c_str(), 0755);
  start();
}

void Brick::start() {
  // It asks the kernel: a connection would show in the brick's log and count against its limits.
  launch(runner + command(), [this] { return listens_beside(*process_, port_); });
}

void Brick::stop() {
  if (!process_) return;
  EXPECT_TRUE(process_->running()) << name_ << " ended by itself";
  process_->signal(SIGCONT);
  process_->signal(SIGTERM);
  expect_clean_exit();
}

std::string Brick::address() const { return Address{server_host(), port_}.text(); }

std::string Brick::command() const {
  return fmt::format("rdmafs-brick {} --listen {} --key-file key {}", name_, address(), arguments_);
}

Mount::Mount(std::string name, const std::string& volume, const std::string& options,
             const std::string& runner)
    : Daemon(std::move(name)) {
  mkdir(name_.c_str(), 0755);
  launch(fmt::format("{}rdmafs {} {} -f -o key-file=key,{}", runner, volume, name_, options),
         [this] { return is_mounted(name_); });
  // The kernel lists a mount before it has greeted the process. Any request waits for that.
  getxattr(name_.c_str(), "system.rdmafs.status", nullptr, 0);
}

Mount::Mount(std::string name) : Daemon(std::move(name)) {
  process_.emplace(std::stoi(status(".pid")));
}

void Mount::unmount() {
  if (process_) process_->signal(SIGCONT);
  if (is_mounted(name_) && umount2(name_.c_str(), UMOUNT_NOFOLLOW) != 0) {
    ADD_FAILURE() << "cannot unmount " << name_ << ": " << errno_text(errno);
    crash();
    umount2(name_.c_str(), MNT_DETACH);
  }
  if (process_) expect_clean_exit();
}

void Mount::restart() {
  sh("rdmafs restart " + name_);
  expect_clean_exit();
  process_.emplace(std::stoi(status(".pid")));
}

std::string Mount::status(const std::string& filter) const {
  return sh(fmt::format("rdmafs status {} --json | jq -r '{}'", name_, filter));
}

bool is_mounted(const std::string& name) {
  const std::string row = fmt::format(" {} fuse.rdmafs ", absolute(name));
  return read_file("/proc/self/mounts").find(row) != std::string::npos;
}

void ClusterTest::SetUp() {
  set_time_limit(is_full_size() ? 3600s : 300s);
  const std::string folder = sandbox_folder() + "/case";
  must(mkdir(folder.c_str(), 0755));
  must(mkdir(reports_folder().c_str(), 0755));
  must(chdir(folder.c_str()));
  sh("rdmafs keygen key");
}

void ClusterTest::TearDown() {
  mounts_.clear();
  bricks_.clear();
  etcd_.reset();
  disks_.clear();
  for (const std::string& point : local_mounts_) umount2(point.c_str(), MNT_DETACH);
  for (const std::string& report : list_names(reports_folder())) {
    ADD_FAILURE() << read_file(reports_folder() + "/" + report);
  }
  if (HasFailure()) fmt::print("{}", run("tail -v -n 30 *.log").out);
  must(chdir(sandbox_folder().c_str()));
  sh("rm -rf --one-file-system case reports");
}

Brick& ClusterTest::add_brick(const std::string& name, const std::string& arguments) {
  return bricks_.emplace_back(name, kDefaultPort + bricks_.size(), arguments, runner_);
}

void ClusterTest::create_volume(Shape shape, const std::string& arguments) {
  const std::string brick_options =
      (copy_threads().empty() ? "" : "-o " + copy_threads() + " ") + arguments;
  if (shape.groups * shape.copies == 1) {
    add_brick("brick", "--volume vol " + brick_options);
    return;
  }
  std::string command = runner_ + "rdmafs volume create vol --key-file key";
  if (shape.copies > 1)
    command += fmt::format(" --etcd {} replica {}", etcd().urls(), shape.copies);
  const size_t count = shape.groups * shape.copies;
  std::vector<std::string> addresses;
  for (size_t n = 0; n < count; ++n) {
    const std::string name = n == 0 && shape.is_in_subvolume ? "brick0" : brick_name(n);
    addresses.push_back(add_brick(name, brick_options).address());
  }
  const size_t first = shape.is_in_subvolume ? shape.copies : 0;
  for (size_t n = 0; n < count; ++n) command += " " + addresses[(first + n) % count];
  sh(command);
  if (shape.copies > 1) await_healing();
  if (!shape.is_in_subvolume) return;
  subvolume_ = "/subvolume";
  sh(fmt::format("rdmafs subvolume create {} --group {} --key-file key; ln -s brick0/[0-9]* brick",
                 volume("/vol" + subvolume_), shape.groups - 1));
}

std::string ClusterTest::backup_servers() const {
  std::string option;
  for (size_t n = 1; n < bricks_.size(); ++n)
    option += (n == 1 ? "backup-volfile-servers=" : ":") + bricks_[n].address();
  return option;
}

std::string ClusterTest::admin_command(const std::string& command, const std::string& arguments) {
  return fmt::format("rdmafs {} {} -o key-file=key,{} {}", command, volume(), backup_servers(),
                     arguments);
}

Mount& ClusterTest::add_mount(const std::string& name, const std::string& options,
                              const std::string& path) {
  return mounts_.emplace_back(
      name, volume(path.starts_with("/vol") ? "/vol" + subvolume_ + path.substr(4) : path),
      (in_lab() ? "fallback=off," : "") + copy_threads() + backup_servers() + "," + options,
      runner_);
}

void ClusterTest::mount_local(const std::string& arguments, const std::string& point) {
  sh(fmt::format("[ -e {1} ] || mkdir -p {1}; mount {0} {1}", arguments, point));
  local_mounts_.push_back(point);
}

std::string ClusterTest::volume(const std::string& path) {
  return fmt::format("{}:{}:{}", server_host(), kDefaultPort, path);
}

void TwoMounts::start(const std::string& brick_options) {
  ClusterTest::SetUp();
  create_volume(chosen_shape(), brick_options);
  a_ = &add_mount("a");
  b_ = &add_mount("b");
}

}  // namespace rdmafs::test
