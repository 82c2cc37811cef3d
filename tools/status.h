#pragma once

#include <string>

#include "net/result.h"
#include "tools/json.h"

namespace rdmafs::tools {

/// Asks the mount that holds this path.
Result<Json> mount_status(const std::string& path);

}  // namespace rdmafs::tools
