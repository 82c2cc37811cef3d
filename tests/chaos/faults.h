#pragma once

#include <string>

#include "tests/chaos/history.h"
#include "tests/chaos/plan.h"
#include "tests/chaos/testbed.h"

namespace rdmafs::test {

/// Does each harm, undoes it, and notes both in the file `log`. Returns when all are undone.
void inflict(const Round& round, const Testbed& testbed, History& history, const std::string& log);

}  // namespace rdmafs::test
