#include "fs/options/options.h"
#include "fs/options/volume_address.h"
#include "net/rpc/key.h"
#include "tests/fuzz/fuzz.h"

namespace rdmafs::fuzz {

void try_options(FuzzedDataProvider& input) {
  const auto program = input.ConsumeBool() ? fs::Program::kMount : fs::Program::kBrick;
  const std::string text = input.ConsumeRemainingBytesAsString();

  // A volume's settings come from the network unchecked.
  const size_t equals = std::min(text.find('='), text.size());
  const std::array<fs::Setting, 1> sent{
      {{text.substr(0, equals), text.substr(std::min(equals + 1, text.size()))}}};
  const fs::Options options = fs::resolve_options(sent, {});
  assert(options.key_file == fs::kDefaultKeyFile && options.mount_flags.empty());

  const auto settings = fs::parse_settings(text, program);
  if (!settings) {
    assert(is_one_line(settings.error()));
    return;
  }
  std::string spelling;
  for (const auto& [name, value] : *settings) {
    spelling += fmt::format("{}{}{},", name, value.empty() ? "" : "=", value);
  }
  assert(fs::parse_settings(spelling, program).value() == *settings);
}

void try_key(FuzzedDataProvider& input) {
  const std::string start = input.ConsumeBool() ? "rdmafs-issued-key-" : "";
  const auto key = Key::parse(start + input.ConsumeRemainingBytesAsString());
  if (!key) {
    assert(is_one_line(key.error()));
    return;
  }
  assert(!key->identity().pass && (start.empty() || key->identity().issued));
  assert(key->identity().issued ? key->secret().size() == 64 : key->secret().size() >= 16);
}

void try_volume(FuzzedDataProvider& input) {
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

}  // namespace rdmafs::fuzz
