#pragma once

#include "fs/brick/move/data_move.h"

namespace rdmafs::fs {

/// The extra work of a home's serving brick in a volume of several bricks. It connects to every
/// brick as a client would, for Stripes. In group 0 it sends the latest definition to any brick
/// that lacks it, and completes a change of the volume's shape. In another group it learns from
/// group 0 what its subvolumes are called.
class Coordinator : Immovable {
 public:
  struct Parts {
    ReplicatedStore& store;
    const Network& network;
    /// See OrphanCollector::deleting().
    const std::set<FileId>& deleting;
    MovingFiles& moving;
    /// Does what Redefine asks for.
    std::function<Task<Result<Redefine::Reply>>(Definition)> redefine;
  };

  explicit Coordinator(const Parts& parts);

  /// Takes up the store's definition.
  void follow_definition();
  /// Ends the work in the background, and makes calls to other groups fail.
  void close();
  /// Lets the other bricks drop their sessions at once.
  Task<> say_goodbye() { return volume_.close(); }

  /// Asks this brick's mirrors or, with `in_any_group`, all other bricks. See is_short_of_room().
  Task<bool> is_other_brick_short(bool in_any_group);

  DataGroups& groups() { return groups_; }
  Stripes& stripes() { return stripes_; }
  DataMove& move() { return move_; }
  /// Of this group's subvolumes in the volume, by their roots, as of a few seconds ago.
  [[nodiscard]] const std::map<FileId, std::string>& junction_paths() const { return paths_; }

 private:
  Task<> spread_definition();
  Task<> complete_reshaping();
  Task<> follow_junctions();

  ReplicatedStore& store_;
  const std::function<Task<Result<Redefine::Reply>>(Definition)> redefine_;
  VolumeConnection volume_;
  DataGroups groups_;
  Stripes stripes_;
  DataMove move_;
  std::map<FileId, std::string> paths_;
  Scope background_;
};

}  // namespace rdmafs::fs
