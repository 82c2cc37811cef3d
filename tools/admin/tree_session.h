#pragma once

#include "fs/protocol/home.h"
#include "tools/admin/admin.h"
#include "tools/admin/group_call.h"

namespace rdmafs::tools {

/// An administrator's session with the groups that hold names. Calls block, and outlast a restart
/// or a failover.
class TreeSession : Immovable {
 public:
  TreeSession(Admin& admin, const fs::VolumeAddress& address)
      : admin_(admin),
        address_(address),
        volume_(admin.loop(), admin.network(), {.volume = address.name}) {}
  ~TreeSession() { console().run_to_end(volume_.close()); }

  Result<> open();

  Console& console() { return admin_.console(); }
  [[nodiscard]] size_t group_count() const { return volume_.definition().groups.size(); }
  /// It gives the group a moment to come up.
  bool is_up(fs::GroupIndex group);
  /// A command that is quick shows none.
  void show_progress(std::string_view activity, uint64_t files);

  template <class Rpc>
  Result<typename Rpc::Reply> call(fs::GroupIndex group, typename Rpc::Request request) {
    return console().run(call_group<Rpc>(admin_.loop(), volume_, group, std::move(request)));
  }
  Result<> sync(fs::GroupIndex group, std::initializer_list<fs::FileId> directories);

  /// The address's directory.
  [[nodiscard]] std::string path() const;
  /// Its last name, whose parent must exist, and be in group 0.
  Result<fs::Name> last_name();

  /// Group 0 has its junctions among them.
  Result<std::vector<fs::Subvolume>> list(fs::GroupIndex group);
  /// Fails with EINVAL if the group has none with this root.
  Result<fs::Subvolume> subvolume_at(fs::GroupIndex group, fs::FileId root);

 private:
  Admin& admin_;
  const fs::VolumeAddress& address_;
  const TimePoint begun_ = admin_.loop().now();
  fs::VolumeConnection volume_;
};

}  // namespace rdmafs::tools
