#pragma once

#include "fs/options/options.h"

namespace rdmafs::tools {

/// What `rdmafs VOLUME MOUNTPOINT` or mount(8) asks for.
struct MountRequest {
  std::string source;
  std::string mountpoint;
  std::vector<fs::Setting> settings;
  bool stays_in_foreground = false;
  /// It is only to be checked.
  bool is_fake = false;
};

/// Mounts or remounts, and returns the exit status.
int carry_out(const MountRequest& request);

}  // namespace rdmafs::tools
