// rdmafs fsck

#include "tools/admin/administer.h"
#include "tools/admin/fsck.h"

namespace rdmafs::tools {

int fsck_command(Words words) {
  bool repair = false;
  Arguments arguments(
      "rdmafs fsck",
      "Checks a volume, which may be in use: its index, its objects, that every file can be read, "
      "and that its copies are equal. Exits with 1 if a fault is left.");
  arguments.require_volume();
  arguments.flag(
      "--repair", repair,
      "Mend the index, mend each copy from one that is right, and quarantine unclaimed objects");
  Result<bool> is_faulty = false;
  const int status = administer(arguments, std::move(words), no_check, [&](Admin& admin) {
    is_faulty = check_volume(admin, arguments.volume(), repair);
    return without_value(is_faulty);
  });
  return is_faulty == true ? kFailure : status;
}

}  // namespace rdmafs::tools
