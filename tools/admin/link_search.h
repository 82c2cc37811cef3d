#pragma once

#include "tools/admin/tree_session.h"

namespace rdmafs::tools {

/// Fails with EXDEV, and names the file, if one below this directory of group 0 also has a name
/// outside it. `path` is the directory's.
Result<> check_links_stay_inside(TreeSession& tree, fs::FileId directory, const std::string& path);

}  // namespace rdmafs::tools
