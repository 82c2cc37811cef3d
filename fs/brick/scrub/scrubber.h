#pragma once

#include "fs/brick/scrub/mender.h"

namespace rdmafs::fs {

/// Checks all of this brick's files and objects, in *passes*, whether or not it serves. After a
/// restart it walks the tree again, and reads only what the pass has not reached.
class Scrubber : Immovable {
 public:
  Scrubber(Loop& loop, Store& store, const Network& network, const Options& options);

  /// See StartScrub.
  Task<Result<>> start();
  /// See CheckFile.
  Task<> check_now(FileId file);
  /// Empty below level 2.
  [[nodiscard]] std::optional<ScrubStatus> status() const;
  void stop() { background_.cancel(); }

 private:
  /// In .rdmafs/scrub. The times are in seconds since 1970.
  struct Schedule {
    uint32_t pass = 0;
    bool is_running = false;
    /// An administrator has asked for it, so it takes in recent files.
    bool is_requested = false;
    /// Before the first pass, both are when the brick reached level 2.
    int64_t begun = 0;
    int64_t begun_before = 0;
    int64_t finished = 0;
    uint64_t checked = 0;

    static auto fields(auto& m) {
      return std::tie(m.pass, m.is_running, m.is_requested, m.begun, m.begun_before, m.finished,
                      m.checked);
    }
  };

  [[nodiscard]] bool is_able() const { return store_.directory->level() >= 2; }
  [[nodiscard]] int64_t clock() const { return store_.directory->host().wall_clock().seconds; }
  [[nodiscard]] bool is_due() const;
  void begin_pass(bool is_requested);
  Task<> save();
  Task<> run();
  Task<> run_pass();
  /// Returns false if the pass has been superseded or called off.
  Task<bool> check_all(std::vector<FileId> files, uint32_t pass);
  /// Returns whether it has a verdict on the file.
  Task<bool> check(FileId file, FileCheck::Config config, bool keeps_to_rate);
  Task<> pay_for(uint64_t bytes);

  Loop& loop_;
  Store& store_;
  const Options& options_;
  Schedule schedule_;
  Mender mender_;
  /// When the bytes read so far will have been within the rate.
  TimePoint paid_until_;
  bool has_complained_ = false;
  RangeLock saving_;
  Condition wanted_;
  Scope background_;
};

}  // namespace rdmafs::fs
