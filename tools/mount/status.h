#pragma once

#include <string>

#include "net/base/result.h"
#include "tools/common/json.h"

namespace rdmafs::tools {

/// Asks the mount that holds this path.
Result<Json> mount_status(const std::string& path);
/// Reads one of the extended attributes with which a mount describes itself.
Result<std::string> ask_mount(const std::string& mountpoint, const char* attribute);

}  // namespace rdmafs::tools
