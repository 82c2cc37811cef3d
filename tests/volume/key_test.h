#pragma once

#include "tests/volume/subvolume_test.h"

namespace rdmafs::test {

class KeyTest : public SubvolumeTest {
 protected:
  /// `rdmafs key VERB`, with the volume key in `volume_key_`.
  std::string key_command(const std::string& verb, const std::string& arguments,
                          const std::string& path = "") {
    return fmt::format("rdmafs key {} {} {} --key-file {} -o ,{}", verb, volume("/vol" + path),
                       arguments, volume_key_, backup_servers());
  }

  /// Into the file NAME.key.
  void issue(const std::string& name, const std::string& path = "", const std::string& flags = "") {
    sh(key_command("issue", fmt::format("{0}.key --name {0} {1}", name, flags), path));
  }

  /// On the folder of the key's name.
  Mount& mount_with(const std::string& name, const std::string& path = "") {
    return add_mount(name, "key-file=" + name + ".key", "/vol" + path);
  }

  /// Why a new mount with this key file fails.
  static std::string refusal_of(const std::string& file, const std::string& path = "") {
    const Outcome mounted = run(fmt::format("mkdir -p refused; rdmafs {} refused --key-file {}",
                                            volume("/vol" + path), file));
    EXPECT_EQ(mounted.status, 1) << file;
    return mounted.err;
  }

  /// Until no brick has a session with the mount, and its status gives this reason.
  static bool is_shut_out(const Mount& mount, const std::string& reason) {
    return eventually([&] {
      return mount.status(fmt::format(
                 R"(.bricks | all(.transport == "down" and (.fallback_reason // "" | contains("{}"))))",
                 reason)) == "true";
    });
  }

  std::string volume_key_ = "key";
};

}  // namespace rdmafs::test
