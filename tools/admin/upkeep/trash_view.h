#pragma once

#include <map>

#include "tools/admin/group_session.h"

namespace rdmafs::tools {

struct TrashItem : fs::TrashEntry {
  fs::GroupIndex home = 0;
  /// In the volume. If a directory above it has been renamed since, this has the new name.
  std::string path;
};

/// Whether `path` is `top` or lies below it. The volume's top is the empty path.
bool is_within(std::string_view path, std::string_view top);
std::string volume_path(const std::vector<std::string>& names);

/// Every home's trash, the oldest first, with the directories that are no longer kept.
Result<std::vector<TrashItem>> read_trash(GroupSession& session);
/// Takes these out of the trash.
Result<> drop_from_trash(GroupSession& session, std::vector<const TrashItem*> items);

}  // namespace rdmafs::tools
