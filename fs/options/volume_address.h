#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fs/options/options.h"
#include "net/base/address.h"
#include "net/base/result.h"

namespace rdmafs::fs {

/// Fails unless the text may name a volume.
Result<> check_volume_name(std::string_view name);

/// Reads addresses with colons between them, as GlusterFS writes them. A number is the port of the
/// host before it.
Result<std::vector<Address>> parse_servers(std::string_view text);

/// Where to find a volume, as a user writes it.
struct VolumeAddress {
  Address brick;
  std::string name;
  /// The names that lead from the volume's top to the directory to mount. None is "." or "..".
  std::vector<std::string> subdirectory;
  /// To ask if `brick` does not answer.
  std::vector<Address> other_bricks;

  /// Reads HOST[:PORT]:/NAME[/SUBDIR], HOST:NAME or [IPv6]:PORT:/NAME. Several hosts have commas
  /// between them.
  static Result<VolumeAddress> parse(std::string_view text);

  /// The bricks to ask for the volume, in order.
  [[nodiscard]] std::vector<Address> servers(const Options& options) const;
};

}  // namespace rdmafs::fs
