#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "fs/protocol/admin_rpcs.h"
#include "fs/protocol/layout.h"
#include "fs/store/disk/host.h"
#include "fs/store/disk/local_file.h"
#include "net/base/log.h"

namespace rdmafs::fs {

/// The directory at a brick's top that holds its private state.
constexpr const char* kPrivateName = ".rdmafs";

inline bool is_private(FileId directory, std::string_view name) {
  return directory == FileId::kRoot && name == kPrivateName;
}

/// A brick's directory, its identity, and the definition of its volume. The directory is locked
/// against other bricks for as long as this object lives. Any thread may call. The calls that
/// return a Result block.
class BrickDirectory : Immovable {
 public:
  /// Opens a brick to serve it. A directory that is not yet a brick becomes one: the only brick of
  /// `volume` or, if that is empty, a *blank* brick that belongs to no volume. For an existing
  /// brick, `volume` must be its own or empty. Every error names the directory, the cause and the
  /// remedy.
  static Result<std::unique_ptr<BrickDirectory>> open(Host& host, const std::string& path,
                                                      const std::string& volume);
  /// Opens a stopped brick to read it, and changes nothing.
  static Result<std::unique_ptr<BrickDirectory>> inspect(Host& host, const std::string& path);

  explicit BrickDirectory(Host& host) : host_(host) {}

  [[nodiscard]] Host& host() const { return host_; }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const Token& id() const { return id_; }
  [[nodiscard]] const LocalFile& top() const { return top_; }
  [[nodiscard]] const LocalFile& private_directory() const { return private_; }

  /// Null for a blank brick.
  [[nodiscard]] std::shared_ptr<const Definition> definition() const;
  /// Whether the volume has several groups, so that a file may have a layout.
  [[nodiscard]] bool is_striped() const { return striped_; }
  [[nodiscard]] bool is_mirrored() const { return mirrored_; }
  [[nodiscard]] Level level() const { return level_; }
  /// 0 for a brick that is in none.
  [[nodiscard]] GroupIndex group() const { return group_; }
  /// As the latest definition has it. The brick must not be blank.
  [[nodiscard]] Group own_group() const { return definition()->groups[group_]; }
  /// Whether a directory with this id stands for a subvolume in another group.
  [[nodiscard]] bool is_junction(FileId id) const {
    return home_of(id) != 0 && home_of(id) < kMaxBricks && !is_object(id) && group_ == 0;
  }

  /// Stores a definition. It refuses that of another volume, and ignores one that is not newer.
  Result<Adopt::Reply> handle(const Adopt::Request& request);

  /// Fails if the filesystem has shut down, or with `writing`, if it has turned read-only.
  [[nodiscard]] Result<> probe(bool writing) const;

  /// Whether anything but the filesystem's own lost+found has a name here.
  [[nodiscard]] Result<bool> holds_files() const;

  /// Opens a directory inside the private one, and makes it if need be.
  [[nodiscard]] Result<LocalFile> open_private(const std::string& name) const;

  /// Clients can store set-id programs and device nodes. Warns if local users could use them.
  void warn_if_exposed(const Log& log) const;
  /// Warns of unknown options in the definition. They are no error: a later release may have set
  /// them.
  void warn_of_ignored_options(const Log& log) const;

 private:
  Result<> claim(const std::string& path);
  Result<> check_abilities() const;
  Result<> load();
  Result<> initialise();
  Result<> name_volume(const std::string& volume);
  Result<> check_fit(const Definition& definition) const;
  Result<> save(const Definition& definition);
  void publish(Definition definition);

  Host& host_;
  std::string path_;
  LocalFile top_;
  LocalFile private_;
  Token id_{};

  std::mutex saving_;  // Held across system calls, unlike the next.
  mutable std::mutex mutex_;
  std::shared_ptr<const Definition> definition_;
  std::atomic<bool> striped_ = false;
  std::atomic<bool> mirrored_ = false;
  std::atomic<Level> level_ = 1;
  std::atomic<GroupIndex> group_ = 0;
};

}  // namespace rdmafs::fs
