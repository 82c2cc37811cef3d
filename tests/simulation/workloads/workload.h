#pragma once

#include "tests/simulation/world.h"

namespace rdmafs::simulation {

using client::FileRef;
using client::InodeRef;
using client::Volume;

/// Applications that use the volume in one way, and hold what they see against docs/promises.md.
class Workload : Immovable {
 public:
  Workload(World& world, std::string name, uint64_t seed)
      : world_(world), name_(std::move(name)), dice_(seed) {}
  virtual ~Workload() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  /// How many steps may run at once.
  [[nodiscard]] virtual size_t actors() const { return 1; }
  /// Does a little work, and returns once every call has.
  virtual Task<> step() = 0;
  /// Checks all that it has made. No step runs meanwhile.
  virtual Task<> verify() = 0;

 protected:
  ClientHost& any_client() { return world_.clients.at(dice_.below(world_.clients.size())); }
  [[nodiscard]] uint64_t losses() const { return world_.excuses.losses(); }
  [[nodiscard]] bool may_be_in_doubt(int code) const {
    return world_.excuses.may_be_in_doubt(code);
  }
  /// A name that no file of this workload has had.
  std::string fresh_name() { return fmt::format("{}-{}", name_, ++names_); }

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    world_.history.note(name_, format, std::forward<Args>(args)...);
  }
  template <class... Args>
  void broken(fmt::format_string<Args...> format, Args&&... args) {
    if (!world_.excuses.promises_are_void())
      world_.history.violation(name_, format, std::forward<Args>(args)...);
  }
  /// Returns whether the call worked. A failure is a violation, unless the faults or the caller
  /// excuse it.
  template <class T>
  bool worked(const Result<T>& outcome, std::string_view call, bool is_excused = false) {
    if (!outcome) note_failure(outcome.error(), call, is_excused);
    return outcome.has_value();
  }

  /// Each returns null after a failure. A path starts at the volume's top.
  Task<InodeRef> find(Volume& volume, std::string path);
  Task<FileRef> open(Volume& volume, std::string path);
  /// Makes a file or a directory in the volume's top that no power cut may take away. Returns
  /// whether that worked.
  Task<bool> make_durable(Volume& volume, std::string name, uint32_t mode, uint64_t size = 0);
  /// Inode numbers are never used again.
  void check_new(fs::FileId id);
  /// A short pause, and now and then a long one.
  Task<> dawdle(ClientHost& client);

  World& world_;
  const std::string name_;
  sim::Dice dice_;

 private:
  void note_failure(const Error& error, std::string_view call, bool is_excused);

  uint64_t names_ = 0;
};

std::unique_ptr<Workload> cache_workload(World& world, std::string name, uint64_t seed);
std::unique_ptr<Workload> file_workload(World& world, std::string name, uint64_t seed);
std::unique_ptr<Workload> listing_workload(World& world, std::string name, uint64_t seed);
std::unique_ptr<Workload> lock_workload(World& world, std::string name, uint64_t seed);
std::unique_ptr<Workload> log_workload(World& world, std::string name, uint64_t seed);
std::unique_ptr<Workload> name_workload(World& world, std::string name, uint64_t seed);
std::unique_ptr<Workload> publish_workload(World& world, std::string name, uint64_t seed);
std::unique_ptr<Workload> subvolume_workload(World& world, std::string name, uint64_t seed);

}  // namespace rdmafs::simulation
