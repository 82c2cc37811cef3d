#pragma once

#include "tools/admin/admin.h"

// The checks that a brick must pass before a command gives it a place in a volume.

namespace rdmafs::tools {

/// A brick that a command has named, and its answer.
struct Candidate {
  fs::Member member;
  fs::Describe::Report report;
};

Result<std::vector<Candidate>> meet(Admin& admin, const std::vector<Address>& addresses);

Result<> check_blank(const Candidate& brick, bool may_hold_files);
/// A brick that is too old would take the definition, and drop what it does not know.
Result<> check_level(const Candidate& brick, fs::Level level);
/// Both of those, for a brick that is to join this volume.
Result<> check_may_join(const Candidate& brick, const fs::Definition& definition);
/// Bricks and clients on other hosts would look for a brick at a loopback address on their own.
Result<> check_reach(const fs::Definition& definition);
/// A brick that began alone has never been told how others reach it.
void record_first_address(const Survey& survey, fs::Definition& definition);

/// Every client receives the definition.
Result<> check_has_no_password(const std::vector<std::string>& urls);
/// Through a brick, which has the way to etcd and the certificates. One of release 1 cannot tell.
Result<> check_etcd(Admin& admin, const std::vector<Candidate>& bricks,
                    const std::vector<std::string>& urls);

}  // namespace rdmafs::tools
