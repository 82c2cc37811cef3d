#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "net/address.h"
#include "net/result.h"

namespace rdmafs::fs {

/// Fails unless the text may name a volume.
Result<> check_volume_name(std::string_view name);

/// Where to find a volume, as a user writes it.
struct VolumeAddress {
  Address brick;
  std::string name;
  /// The names that lead from the volume's top to the directory to mount. None is "." or "..".
  std::vector<std::string> subdirectory;

  /// Reads HOST[:PORT]:/NAME[/SUBDIR], HOST:NAME or [IPv6]:PORT:/NAME.
  static Result<VolumeAddress> parse(std::string_view text);
};

}  // namespace rdmafs::fs
