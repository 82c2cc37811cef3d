#pragma once

#include "fs/store/disk/disk.h"
#include "tests/sim/disk/filesystem.h"

namespace rdmafs::sim {

/// One process's system calls on a simulated Filesystem, which must outlive it. It answers as Linux
/// does for root on ext4, except that it knows no ACLs and never follows a symbolic link.
class SimDisk final : public fs::Disk {
 public:
  /// What a call needs of the disk.
  enum class Call : uint8_t { kLookUp, kRead, kCachedRead, kChange, kWrite, kSync };
  /// Runs before each call, and may wait. If it fails, so does the call. A sync that fails with EIO
  /// loses what it was to store; any other call then has no effect.
  using Gate = std::function<Result<>(Call)>;

  explicit SimDisk(Filesystem& filesystem, Gate gate = {})
      : filesystem_(filesystem), gate_(std::move(gate)) {}
  ~SimDisk() override;

  Result<Descriptor> open(Descriptor directory, Name name, int flags, mode_t mode) override;
  Result<Descriptor> reopen(Descriptor file, int flags) override;
  Result<fs::DiskHandle> handle_of(Descriptor file) override;
  Result<Descriptor> open_by_handle(Descriptor any, const fs::DiskHandle& handle,
                                    int flags) override;
  void close(Descriptor file) override;

  Result<struct stat> status(Descriptor file, Name name) override;
  fs::Time birth_time(Descriptor file) override { return node(file).birth; }
  /// Only for a directory.
  Result<std::string> path_of(Descriptor file) override;
  Result<> set_owner(Descriptor file, uid_t uid, gid_t gid) override;
  Result<> set_mode(Descriptor file, mode_t mode) override;
  Result<> set_times(Descriptor file, const std::array<timespec, 2>& times) override;
  Result<std::string> get_xattr(Descriptor file, Name name) override;
  Result<std::string> list_xattrs(Descriptor file) override;
  Result<> set_xattr(Descriptor file, Name name, std::string_view value, int flags) override;
  Result<> remove_xattr(Descriptor file, Name name) override;

  Result<size_t> read(Descriptor file, uint64_t offset, std::span<char> into) override;
  Result<size_t> read_cached(Descriptor file, uint64_t offset, std::span<char> into) override;
  Result<size_t> write(Descriptor file, uint64_t offset, std::string_view bytes) override;
  Result<size_t> append(Descriptor file, std::string_view bytes) override;
  Result<size_t> copy(Descriptor from, uint64_t from_offset, Descriptor to, uint64_t offset,
                      size_t size) override;
  Result<> truncate(Descriptor file, uint64_t size) override;
  Result<> allocate(Descriptor file, int flags, uint64_t offset, uint64_t size) override;
  Result<uint64_t> seek(Descriptor file, uint64_t offset, int whence) override;
  void start_writeback(Descriptor /*file*/, uint64_t /*offset*/, uint64_t /*size*/) override {}
  void drop_cache(Descriptor /*file*/, uint64_t /*offset*/, uint64_t /*size*/) override {}
  Result<> sync(Descriptor file, fs::SyncScope scope) override;

  Result<> list(Descriptor directory, uint64_t position, const Visit& visit) override;
  Result<> make_node(Descriptor directory, Name name, mode_t mode, dev_t device) override;
  Result<> make_symlink(Descriptor directory, Name name, const std::string& target) override;
  Result<std::string> read_link(Descriptor file, Name name) override;
  Result<> link(Descriptor file, Descriptor directory, Name name) override;
  Result<> unlink(Descriptor directory, Name name, int flags) override;
  Result<> rename(Descriptor from, Name name, Descriptor to, Name new_name,
                  unsigned flags) override;

  void act_as(uid_t uid, gid_t gid, const std::function<void()>& work) override;
  // It has no quotas, and so no projects.
  void exceed_quotas(const std::function<void()>& work) override { work(); }
  Result<uint32_t> project_of(Descriptor /*file*/) override { return fail(ENOTTY); }
  Result<> set_project(Descriptor /*file*/, uint32_t /*project*/) override { return fail(ENOTTY); }

  Result<std::string> read_file(Descriptor directory, Name name, size_t limit_bytes) override;
  Result<> write_file(Descriptor directory, Name name, std::string_view contents,
                      IfExists if_exists) override;
  Result<std::unique_ptr<fs::IdIndex>> open_index(Descriptor directory, Name name) override;

  Result<struct statvfs> space(Descriptor any) override;
  /// No two simulated processes share a filesystem.
  bool lock(Descriptor /*file*/) override { return true; }
  std::string mount_identity(Descriptor any) override;

 private:
  class Index;
  struct Opening {
    NodeId node = kRootNode;
    int flags = O_PATH;
  };
  /// Where a path leads.
  struct Place {
    NodeId directory = kRootNode;
    std::string name;
    std::optional<NodeId> file;
  };
  struct User {
    uid_t uid = 0;
    gid_t gid = 0;
  };

  Result<> enter(Call call);
  [[nodiscard]] Opening opening(Descriptor file) const;
  [[nodiscard]] const Node& node(NodeId id) const { return filesystem_.image()[id]; }
  [[nodiscard]] const Node& node(Descriptor file) const { return node(opening(file).node); }
  Result<Descriptor> open_node(NodeId id, int flags);

  [[nodiscard]] Result<Place> resolve(Descriptor directory, std::string_view path) const;
  /// With an empty path, `file` itself.
  [[nodiscard]] Result<NodeId> find(Descriptor file, std::string_view path) const;
  Result<NodeId> create(const Result<Place>& place, Node fresh);
  [[nodiscard]] bool is_within(NodeId directory, NodeId ancestor) const;
  [[nodiscard]] Result<> check_replacement(NodeId old, bool by_directory) const;
  [[nodiscard]] Result<> check_rename(const Place& from, const Place& to, unsigned flags) const;

  /// Makes a journalled change to one inode, and moves its change time.
  void edit(NodeId id, std::function<void(Node&)> change,
            Filesystem::Affects affects = Filesystem::Affects::kAttributes);
  /// As before any change to a file's data.
  void note_modified(NodeId id);
  [[nodiscard]] Result<NodeId> readable(Descriptor file) const;
  [[nodiscard]] Result<NodeId> writable(Descriptor file) const;
  Result<size_t> write_node(const Result<NodeId>& id, uint64_t offset, std::string_view bytes);

  Filesystem& filesystem_;
  const Gate gate_;
  std::map<int, Opening> open_;
  int last_descriptor_ = 0;
  /// Who act_as() has named, for the caller that is running now.
  User user_;
};

}  // namespace rdmafs::sim
