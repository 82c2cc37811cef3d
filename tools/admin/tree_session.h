#pragma once

#include "fs/protocol/home.h"
#include "tools/admin/group_session.h"

namespace rdmafs::tools {

/// A session for work on subvolumes.
class TreeSession : public GroupSession {
 public:
  using GroupSession::GroupSession;

  /// Like open(), for a volume that can have them.
  Result<> open_tree();

  /// A command that is quick shows none.
  void show_progress(std::string_view activity, uint64_t files);
  Result<> sync(fs::GroupIndex group, std::initializer_list<fs::FileId> directories);

  /// The address's directory.
  [[nodiscard]] std::string path() const;
  /// Its last name, whose parent must exist, and be in group 0.
  Result<fs::Name> last_name();

  /// Group 0 has its junctions among them.
  Result<std::vector<fs::Subvolume>> list(fs::GroupIndex group);
  /// Fails with EINVAL if the group has none with this root.
  Result<fs::Subvolume> subvolume_at(fs::GroupIndex group, fs::FileId root);
};

}  // namespace rdmafs::tools
