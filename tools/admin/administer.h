#pragma once

#include "fs/system/setup.h"
#include "tools/admin/admin.h"
#include "tools/common/cli.h"
#include "tools/common/commands.h"

namespace rdmafs::tools {

/// Parses the arguments, runs `check` on them, and then `act`.
inline int administer(Arguments& arguments, Words words, const std::function<Result<>()>& check,
                      const std::function<Result<>(Admin&)>& act) {
  arguments.allow_options(fs::Program::kMount);
  if (const auto status = arguments.parse(std::move(words))) return *status;
  if (auto sound = check(); !sound) return complain(sound.error(), kWrongUsage);
  fs::prepare_process();
  const auto admin = Admin::open(arguments.settings());
  return conclude(admin ? act(**admin) : propagate(admin));
}

inline Result<> no_check() { return {}; }

}  // namespace rdmafs::tools
