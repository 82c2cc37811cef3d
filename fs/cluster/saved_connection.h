#pragma once

#include "fs/protocol/state_rpcs.h"

namespace rdmafs::fs {

/// What another process needs to carry on a VolumeConnection's sessions, as the same client.
struct SavedConnection {
  struct Group {
    bool is_home = false;
    Term term = 0;
    std::optional<WriteVerifier> verifier;
    std::vector<WriteVerifier> old_verifiers;

    static auto fields(auto& m) { return std::tie(m.is_home, m.term, m.verifier, m.old_verifiers); }
  };

  Token client_secret{};
  /// Above the sequence number of every request so far.
  uint64_t first_sequence = 0;
  Rights rights;
  Definition definition;
  /// With the addresses at which this host reaches them.
  std::vector<Member> bricks;
  std::vector<Group> groups;

  static auto fields(auto& m) {
    return std::tie(m.client_secret, m.first_sequence, m.rights, m.definition, m.bricks, m.groups);
  }
};

}  // namespace rdmafs::fs
