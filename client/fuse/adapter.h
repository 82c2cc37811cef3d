#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "client/fuse/call.h"
#include "client/fuse/caller_counts.h"
#include "client/fuse/channel.h"
#include "client/fuse/mount.h"
#include "client/fuse/nodes.h"
#include "client/fuse/resumable_listings.h"

// What the FUSE operations share. Each is a coroutine that takes a Call and libfuse's arguments,
// and either answers or returns the errno; dispatch<> turns it into libfuse's callback.

namespace rdmafs::client::fuse {

struct Adapter : Immovable {
  Adapter(Loop& event_loop, Volume& served, Mount::Hooks of_process)
      : loop(event_loop),
        volume(served),
        hooks(std::move(of_process)),
        nodes(loop, volume),
        cached_reads(loop),
        changed(loop),
        calls(loop, [this] { volume.locks().wake(); }) {}

  Loop& loop;
  Volume& volume;
  const Mount::Hooks hooks;

  std::unique_ptr<Channel> channel;
  Nodes nodes;
  /// The reads under way that fill the kernel's cache, each holding the byte at its offset.
  fs::PerFileLocks cached_reads;
  std::unordered_map<uint64_t, std::shared_ptr<Listing>> listings;
  uint64_t listings_opened = 0;
  ResumableListings resumable_listings;
  CallerCounts callers;

  bool initialised = false;
  bool is_restarting = false;
  bool ended = false;
  Condition changed;

  Calls calls;
};

void add_name_operations(fuse_lowlevel_ops& operations);
void add_listing_operations(fuse_lowlevel_ops& operations);
void add_attribute_operations(fuse_lowlevel_ops& operations);
void add_opening_operations(fuse_lowlevel_ops& operations);
void add_data_operations(fuse_lowlevel_ops& operations);
void add_flag_operations(fuse_lowlevel_ops& operations);
void add_lock_operations(fuse_lowlevel_ops& operations);

inline Adapter& adapter_of(fuse_req_t request) {
  return *static_cast<Adapter*>(fuse_req_userdata(request));
}

inline CallerCount& count_of(const Call& call) {
  return call.adapter.callers.of(call.caller.pid, call.caller.uid, call.since);
}

namespace detail {

// What libfuse points to dies when its callback returns, so a coroutine gets copies.
inline std::string own(const char* text) { return text; }
inline fuse_file_info own(fuse_file_info* info) {
  return info != nullptr ? *info : fuse_file_info{};
}
inline struct stat own(struct stat* status) { return *status; }
inline struct flock own(struct flock* lock) { return *lock; }
template <class Value>
  requires(!std::is_pointer_v<Value>)
Value own(Value value) {
  return value;
}

}  // namespace detail

template <auto kOperation, class... Arguments>
void dispatch(fuse_req_t request, Arguments... arguments) {
  Adapter& adapter = adapter_of(request);
  if (adapter.calls.refusing()) {
    fuse_reply_err(request, ENOTCONN);
    return;
  }
  auto call = std::make_unique<Call>(adapter, request, adapter.loop.now());
  ++count_of(*call).calls;
  auto task = kOperation(*call, detail::own(std::move(arguments))...);
  adapter.calls.run(std::move(call), std::move(task));
}

/// The inode behind a node that the kernel has just named. Take it before the first wait.
inline InodeRef inode_of(Call& call, fuse_ino_t node) { return call.adapter.nodes.at(node).inode; }

inline Files& files_of(Call& call) { return call.adapter.volume.files(); }

inline bool has(const fuse_file_info& info, int flag) { return (info.flags & flag) != 0; }

inline FileRef file_of(Call& call, const fuse_file_info& info) {
  return files_of(call).find(info.fh);
}

/// Whether the file has the set-group-id bit, and the caller is not in its group. A write by such a
/// caller without privilege clears the bit. Only the client knows the caller's groups.
inline bool is_outsider(const Call& call, const fs::Attributes& file) {
  return S_ISREG(file.mode) && (file.mode & S_ISGID) != 0 && !call.in_group(file.gid);
}

/// The file's mode after a write by this caller without privilege. Empty if the mode stays the
/// same.
inline std::optional<uint32_t> without_set_id(const Call& call, const fs::Attributes& file) {
  const uint32_t dropped = fs::set_id_bits(file.mode) | (is_outsider(call, file) ? S_ISGID : 0);
  if (dropped == 0) return std::nullopt;
  return file.mode & ~dropped;
}

inline NewFile new_file(const Call& call, mode_t mode) {
  return {mode, call.caller.umask, call.caller.uid, call.caller.gid};
}

}  // namespace rdmafs::client::fuse
