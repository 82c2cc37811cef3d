#pragma once

#include "tools/admin/admin.h"
#include "tools/admin/group_call.h"

namespace rdmafs::tools {

/// An administrator's session with the serving brick of each group. Calls block, and outlast a
/// restart or a failover.
class GroupSession : Immovable {
 public:
  GroupSession(Admin& admin, const fs::VolumeAddress& address)
      : admin_(admin),
        address_(address),
        volume_(admin.loop(), admin.network(), {.volume = address.name}) {}
  ~GroupSession() { console().run_to_end(volume_.close()); }

  Result<> open() { return console().run(volume_.open(address_.servers(admin_.options()))); }

  Console& console() { return admin_.console(); }
  [[nodiscard]] size_t group_count() const { return volume_.definition().groups.size(); }
  [[nodiscard]] const fs::Definition& definition() const { return volume_.definition(); }
  [[nodiscard]] std::vector<Token> passes() const { return volume_.definition().keys.passes; }
  /// It gives the group a moment to come up. That counts from the session's start, so that several
  /// groups that are down cost it once.
  bool is_up(fs::GroupIndex group) {
    const auto serves = [&] { return group < group_count() && volume_.group(group)->is_up(); };
    if (group < group_count() && definition().groups[group].is_dropped()) return false;
    while (!serves() && age() < 3s) console().run_to_end(sleep_for(admin_.loop(), 2ms));
    return serves();
  }

  /// For calls that are to run side by side.
  template <class Rpc>
  Task<Result<typename Rpc::Reply>> start(fs::GroupIndex group, typename Rpc::Request request) {
    return call_group<Rpc>(admin_.loop(), volume_, group, std::move(request));
  }
  template <class Rpc>
  Result<typename Rpc::Reply> call(fs::GroupIndex group, typename Rpc::Request request) {
    return console().run(start<Rpc>(group, std::move(request)));
  }
  [[nodiscard]] Duration age() const { return admin_.loop().now() - begun_; }

 protected:
  [[nodiscard]] const fs::VolumeAddress& address() const { return address_; }
  [[nodiscard]] fs::Level level() const { return volume_.definition().level; }

 private:
  Admin& admin_;
  const fs::VolumeAddress& address_;
  const TimePoint begun_ = admin_.loop().now();
  fs::VolumeConnection volume_;
};

}  // namespace rdmafs::tools
