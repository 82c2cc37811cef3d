#pragma once

#include "fs/protocol/rpcs.h"
#include "fs/store/deferred_closes.h"
#include "fs/store/subvolume/subvolumes.h"
#include "fs/store/trash_logs.h"

namespace rdmafs::fs {

/// Handles the RPCs on names, each with a system call or two in the brick's directory. Any thread
/// may call, and every call blocks. A change locks the directories and files that it names, so what
/// it has checked still holds when it acts, and changes elsewhere run beside it.
class Tree : Immovable {
 public:
  Tree(const BrickDirectory& directory, FileTable& files, OpenFiles& open_files,
       Subvolumes& subvolumes, TrashLogs& trash, IdMutexes& name_locks, Superblock& superblock,
       DeferredCloses& deferred_closes)
      : directory_(directory),
        files_(files),
        open_files_(open_files),
        subvolumes_(subvolumes),
        trash_(trash),
        name_locks_(name_locks),
        superblock_(superblock),
        deferred_closes_(deferred_closes) {}

  Result<GrantIds::Reply> handle(const GrantIds::Request& request);
  Result<> handle(const GrantIds::Retire& request) { return superblock_.retire_id(request.last); }
  Result<Attributes> handle(const Lookup::Request& request);
  Result<ListNames::Reply> handle(const ListNames::Request& request);
  Result<FindParent::Reply> handle(const FindParent::Request& request);
  Result<Create::Reply> handle(const Create::Request& request);
  Result<HardLink::Reply> handle(const HardLink::Request& request);
  Result<Remove::Reply> handle(const Remove::Request& request);
  Result<Rename::Reply> handle(const Rename::Request& request);

  Result<DeleteOrphans::Reply> handle(const DeleteOrphans::Request& request);

  enum class Use : uint8_t { kExisting, kNew };
  /// Checks a name that came over the wire, and opens its directory.
  Result<File> parent_of(const Name& name, Use use);

 private:
  /// What is left of a file that has lost a name.
  struct Unlinked {
    Attributes left;
    std::optional<TrashPlace> trashed;
  };

  Result<File> open_directory(FileId id);
  Result<Attributes> look_up(const File& directory, const std::string& name);
  Result<Relinked> relinked(const File& file, const File& parent);
  Result<Attributes> unlink(const File& file, OrphanPolicy orphan_policy,
                            const std::function<Result<>()>& remove);
  /// Like unlink(), as a Remove or a Rename asks for it.
  Result<Unlinked> discard(const auto& request, const File& parent, const std::string& name,
                           const File& file, const std::function<Result<>()>& remove);
  Result<Subvolumes::Inside> restore(const File& orphan, const File& parent,
                                     const std::string& name);
  Result<File> create_orphan(const File& parent, const Create::Request& request);
  Result<> check_whiteout(const Rename::Request& request, const File& parent);
  Result<Attributes> label_whiteout(const Rename::Request& request, const File& parent);
  bool may_have_lost_id(const LocalFile& file);
  Result<Relinked> found_by_doubtful(const Create::Request& request, const File& parent,
                                     const LocalFile& taken);
  Result<Attributes> left_by_doubtful(const Remove::Request& request);
  Result<Rename::Reply> renamed(const File& file, const File& from, const File& to,
                                std::optional<Attributes> other);

  const BrickDirectory& directory_;
  FileTable& files_;
  OpenFiles& open_files_;
  Subvolumes& subvolumes_;
  TrashLogs& trash_;
  IdMutexes& name_locks_;
  Superblock& superblock_;
  DeferredCloses& deferred_closes_;
};

}  // namespace rdmafs::fs
