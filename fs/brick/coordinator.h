#pragma once

#include "fs/brick/stripes.h"

namespace rdmafs::fs {

/// What group 0's serving brick does in a volume that has others. It connects to them all, for
/// Stripes, and sees to it that each has the latest definition.
class Coordinator : Immovable {
 public:
  Coordinator(Keeper& keeper, const Network& network, const std::set<FileId>& condemned);

  /// Takes up the store's definition.
  void follow_definition();
  /// Ends the work in the background, and makes the rest end soon.
  void close();
  /// Lets the other bricks drop their sessions at once.
  Task<> say_goodbye() { return volume_.close(); }

  DataGroups& groups() { return groups_; }
  Stripes& stripes() { return stripes_; }

 private:
  Task<> spread_definition();

  Keeper& keeper_;
  VolumeConnection volume_;
  DataGroups groups_;
  Stripes stripes_;
  Scope background_;
};

}  // namespace rdmafs::fs
