#pragma once

#include <string>

#include "net/fd.h"
#include "net/link.h"
#include "net/log.h"
#include "net/result.h"

namespace rdmafs::fs {

/// The directory at a brick's top that holds its private state.
constexpr const char* kPrivateName = ".rdmafs";

/// What .rdmafs/brick.toml says.
struct BrickIdentity {
  /// The newest disk format that this release can serve. docs/disk-format.md describes it.
  static constexpr int64_t kFormat = 1;

  /// Tells this brick from an empty directory at the same address.
  Token id{};
  std::string volume;

  static Result<BrickIdentity> parse(std::string_view toml);
  [[nodiscard]] std::string to_toml() const;
};

/// A brick's directory, held against other bricks for as long as this lives. Calls block.
class BrickDirectory {
 public:
  /// Makes the directory a brick of `volume` if it is none yet. Otherwise `volume` must be the
  /// brick's own, or empty. Every error names the directory, the cause and the remedy.
  static Result<BrickDirectory> open(const std::string& path, const std::string& volume);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const BrickIdentity& identity() const { return identity_; }
  [[nodiscard]] int top() const { return top_.get(); }
  [[nodiscard]] int private_directory() const { return private_.get(); }

  /// Opens a directory inside the private one, and makes it if need be.
  [[nodiscard]] Result<Fd> open_private(const char* name) const;

  /// Clients can store set-id programs and device nodes. Warns if local users could use them.
  void warn_if_exposed(const Log& log) const;

 private:
  Result<> claim();
  Result<> check_abilities() const;
  Result<> load_identity(const std::string& volume);

  std::string path_;
  Fd top_;
  Fd private_;
  BrickIdentity identity_;
};

}  // namespace rdmafs::fs
