#pragma once

#include "fs/cluster/volume_connection.h"

namespace rdmafs::tools {

inline std::string group_away_text(fs::GroupIndex group) {
  return fmt::format("group {} is away; `rdmafs volume status` says why", group);
}

/// Like VolumeConnection::call(), for a command: it waits out a restart or a failover, but not
/// for ever.
template <class Rpc>
Task<Result<typename Rpc::Reply>> call_group(Loop& loop, fs::VolumeConnection& volume,
                                             fs::GroupIndex group, typename Rpc::Request request) {
  auto calling = volume.call<Rpc>(group, std::move(request));
  auto reply = co_await within(loop, 60s, std::move(calling));
  if (!reply)
    co_return fail(EHOSTDOWN, "group {} does not answer; run this again when it is back", group);
  co_return std::move(*reply);
}

}  // namespace rdmafs::tools
