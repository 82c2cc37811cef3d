#pragma once

#include <sys/file.h>

#include <atomic>
#include <future>
#include <random>

#include "tests/support/cluster.h"

namespace rdmafs::test {

/// A checking workload that keeps its files open and its locks held from start to end. It changes
/// large files through a/, reads them back through b/, and times every step.
class Witness {
 public:
  /// The files must exist in a/.
  explicit Witness(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      File& file = files_.emplace_back(name, open_file("a/" + name, O_RDWR),
                                       open_file("b/" + name, O_RDONLY));
      file.inode = stat_of(file.writing).st_ino;
      file.bytes = read_file("a/" + name);
      must(flock(file.writing.get(), LOCK_EX));
    }
    running_ = std::async(std::launch::async, [this] { run(); });
  }
  ~Witness() { is_stopping_ = true; }

  /// Returns once it has done more, and throws what it has found.
  void await_progress() {
    const size_t before = steps_;
    const auto has_ended = [&] { return running_.wait_for(0s) == std::future_status::ready; };
    ASSERT_TRUE(eventually([&] { return steps_ > before + 10 || has_ended(); }));
    if (has_ended()) running_.get();
  }

  /// Returns the time of the slowest step.
  Milliseconds stop_and_verify() {
    is_stopping_ = true;
    running_.get();
    for (const File& file : files_) {
      must(fsync(file.writing.get()));
      EXPECT_EQ(digest(read_file("b/" + file.name)), digest(file.bytes)) << file.name;
    }
    return slowest_;
  }

 private:
  struct File {
    File(std::string path, Fd in_a, Fd in_b)
        : name(std::move(path)), writing(std::move(in_a)), rival(std::move(in_b)) {}

    std::string name;
    Fd writing;
    Fd rival;
    ino_t inode = 0;
    std::string bytes;
  };

  void run() {
    for (; !is_stopping_; ++steps_) {
      const auto begun = std::chrono::steady_clock::now();
      File& file = files_.at(random_() % files_.size());
      change(file);
      check(file);
      const auto took = std::chrono::steady_clock::now() - begun;
      slowest_ = std::max(slowest_, std::chrono::duration_cast<Milliseconds>(took));
    }
  }

  void change(File& file) {
    const size_t offset = random_() % (file.bytes.size() + 1);
    const std::string piece = random_bytes(1 + random_() % (200 * kKiB), random_());
    const uint64_t choice = random_() % 16;
    if (choice == 0) {
      file.bytes.resize(std::max(offset, file.bytes.size() / 8 * 7));
      must(ftruncate(file.writing.get(), std::ssize(file.bytes)), "ftruncate");
      return;
    }
    const size_t at = choice < 4 && file.bytes.size() < 24 * kMiB ? file.bytes.size() : offset;
    write_at(file.writing, static_cast<off_t>(at), piece);
    file.bytes.replace(at, piece.size(), piece);
    if (choice == 1) must(fsync(file.writing.get()), "fsync");
    close_file(Fd(must(dup(file.writing.get()))));
  }

  void check(const File& file) {
    const Fd reading = open_file("b/" + file.name, O_RDONLY);
    const size_t offset = random_() % (file.bytes.size() + 1);
    if (read_at(reading, static_cast<off_t>(offset), kMiB) != file.bytes.substr(offset, kMiB))
      throw std::runtime_error(fmt::format("{} is wrong after {}", file.name, offset));
    if (stat_of(reading).st_ino != file.inode || stat_of(file.rival).st_ino != file.inode)
      throw std::runtime_error(file.name + " has another inode number");
    if (errno_of(flock(file.rival.get(), LOCK_EX | LOCK_NB)) != EWOULDBLOCK)
      throw std::runtime_error(file.name + " has lost its lock");
  }

  std::deque<File> files_;
  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same steps every time.
  std::atomic<bool> is_stopping_ = false;
  std::atomic<size_t> steps_ = 0;
  Milliseconds slowest_{};
  std::future<void> running_;
};

}  // namespace rdmafs::test
