#pragma once

#include <unordered_set>

#include "tools/admin/copy_check.h"
#include "tools/admin/group_call.h"

namespace rdmafs::tools {

/// One pass of `rdmafs fsck` over a volume that may be in use.
///
/// Objects are listed before the tree is walked, so one that is made meanwhile is not suspected.
/// Whatever then looks wrong is asked about once more, since files also move and go.
class VolumeCheck : Immovable {
 public:
  struct Findings {
    /// By group.
    std::vector<std::vector<CopyCheck::Difference>> differences;
    /// One line each. Mending the differences may do away with faults.
    std::vector<std::string> mended;
    std::vector<std::string> faults;
    /// What was not checked.
    std::vector<std::string> remarks;
    uint64_t files = 0;
    uint64_t objects = 0;
  };

  VolumeCheck(Console& console, fs::VolumeConnection& volume, const Survey& survey, bool repair);

  Task<Result<Findings>> run();

 private:
  struct Directory {
    fs::GroupIndex group = 0;
    fs::FileId id{};
    std::string path;
  };

  template <class Rpc>
  Task<Result<typename Rpc::Reply>> call(fs::GroupIndex group, typename Rpc::Request request) {
    return call_group<Rpc>(loop_, volume_, group, std::move(request));
  }
  Task<Result<>> list_objects(fs::GroupIndex group);
  Task<Result<>> walk(fs::GroupIndex group);
  Task<Result<>> visit(Directory directory, std::vector<Directory>& left, CopyCheck& copies);
  Task<Result<>> check_objects(std::string path, fs::Layout layout, bool indexed);
  Task<> charge_objects();
  Task<Result<bool>> is_lost(fs::Layout layout, size_t object, bool indexed);
  Task<std::string> name_of(fs::FileId file);
  Task<Result<>> check_unclaimed(fs::GroupIndex group, fs::FileId object);

  // In junction_check.cpp.
  /// Notes a junction or a root. Returns the entry's path in the volume.
  std::string place(const Directory& directory, const fs::Audit::Entry& entry);
  Task<Result<>> check_junctions();
  Task<Result<>> check_lone_root(fs::FileId root);
  Task<Result<>> name_root(fs::FileId root);
  Task<Result<>> check_lone_junction(fs::FileId junction, std::string path);
  Task<Result<bool>> exists(fs::GroupIndex group, fs::FileId directory);

  Task<Result<>> take_results(fs::GroupIndex group, CopyCheck& copies);
  void show_progress(const char* activity);
  void report(bool mended, std::string line);
  /// Why the group's tree may have more than the walk has seen, if so.
  [[nodiscard]] std::optional<std::string> doubt_of_tree(fs::GroupIndex group) const;

  Console& console_;
  Loop& loop_;
  fs::VolumeConnection& volume_;
  const Survey& survey_;
  const bool repair_;
  Findings findings_;
  /// By group: the objects that no file has claimed so far.
  std::vector<std::unordered_set<fs::FileId>> unclaimed_;
  /// The labels of the objects that some copy can mend, and of those that none can read.
  std::set<std::string> mendable_;
  std::map<std::string, int> unreadable_objects_;
  /// By label, what to call each object whose copies differ. That has its file's path, once known.
  std::map<std::string, std::string> differing_objects_;
  std::set<std::string> troubled_paths_;
  std::vector<fs::FileId> to_charge_;
  /// The paths of the junctions, and the roots that the other groups have.
  std::map<fs::FileId, std::string> junctions_;
  std::set<fs::FileId> roots_;
  /// By home, a subvolume that it lacks.
  std::map<fs::GroupIndex, std::string> lost_subvolumes_;
  /// If this is false, an unclaimed object may belong to a file that the walk could not reach.
  bool saw_every_file_ = true;
  uint64_t busy_ = 0;
};

}  // namespace rdmafs::tools
