// Any text is refused in one line, or names a place inside a volume.

#include "fs/volume_address.h"
#include "tests/fuzz/fuzz.h"

void rdmafs::fuzz::try_input(FuzzedDataProvider& input) {
  const auto volume = fs::VolumeAddress::parse(input.ConsumeRemainingBytesAsString());
  if (!volume) {
    assert(is_one_line(volume.error()));
    return;
  }
  std::string spelling = volume->brick.text() + ":/" + volume->name + "/";
  for (const std::string& name : volume->subdirectory) {
    assert(!name.empty() && name != "." && name != ".." && name.find('/') == std::string::npos);
    spelling += name + "/";
  }
  const auto again = fs::VolumeAddress::parse(spelling).value();
  assert(again.brick == volume->brick && again.name == volume->name &&
         again.subdirectory == volume->subdirectory);
}
