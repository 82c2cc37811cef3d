#pragma once

#include <string>
#include <vector>

#include "fs/options/volume_address.h"
#include "net/base/token.h"
#include "tools/common/json.h"

// The rdmafs mounts of this host, as another process sees them. Nothing here waits for a brick.

namespace rdmafs::tools {

struct MountEntry {
  std::string point;
  /// The address that was mounted, with the subdirectory if this is a bind mount of one.
  std::string source;
};

std::vector<MountEntry> list_mounts();

/// Of the mount that holds this path, or else the path itself.
std::string mountpoint_of(const std::string& path);
/// Asks the mount that holds this path.
Result<Json> mount_status(const std::string& path);
/// Reads one of the extended attributes with which a mount describes itself.
Result<std::string> ask_mount(const std::string& mountpoint, const char* attribute,
                              Duration limit = 5s);

/// Fails if that volume's directory is mounted there. Given the volume's id, it also recognises a
/// mount that was made through other hosts.
Result<> check_not_mounted(const fs::VolumeAddress& wanted, const std::string& mountpoint,
                           std::optional<Token> volume = {});

/// What a command wants of its VOLUME.
enum class Wanted : uint8_t { kWholeVolume, kDirectory };

/// Takes an address, or else a path in a mount. A path gives every brick that the mount knows now,
/// and if it is wanted, the directory in the volume that the path stands for.
Result<fs::VolumeAddress> find_volume(const std::string& text, Wanted wanted);

/// The steps of a path from a volume's top, which may be typed with or without a leading slash.
std::vector<std::string> names_in(const std::string& path);

}  // namespace rdmafs::tools
