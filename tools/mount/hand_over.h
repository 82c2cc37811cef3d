#pragma once

#include <sys/types.h>

#include "client/fuse/saved_mount.h"
#include "net/base/fd.h"
#include "net/rpc/keyring.h"

// How a mount's process hands over to its *successor*, for `rdmafs restart`. Any release must be
// able to follow any earlier one, so none of this may change but by adding fields.
//
// The process runs `PROGRAM --take-over`, with a socket as descriptor 3 and /dev/fuse as 4.
//
// 1. It sends an Introduction. The successor tries the volume, as another client, and answers.
// 2. It pauses, and sends its MountState. The successor builds its own from that, and answers.
// 3. It sends an empty message, and exits. Only now does the successor talk to kernel or bricks.
//
// A message is its length in 8 bytes, and then its bytes. An answer is empty, or says what is
// wrong. Until the last step, the process may kill the successor and go on serving.

namespace rdmafs::tools {

constexpr std::string_view kTakeOverFlag = "--take-over";
constexpr int kHandOverSocket = 3;
constexpr int kHandOverFuse = 4;
/// It rises only for a change that an older program would get wrong by skipping unknown fields.
constexpr uint32_t kMountStateVersion = 1;

/// What a mount was asked to be. Its paths are absolute.
struct MountPlan {
  std::string source;
  std::string mountpoint;
  std::vector<fs::Setting> settings;
  bool is_in_background = false;

  static auto fields(auto& m) {
    return std::tie(m.source, m.mountpoint, m.settings, m.is_in_background);
  }
};

struct Introduction {
  uint32_t version = 0;
  MountPlan plan;
  Keyring::Saved keys;
  std::vector<fs::Member> bricks;

  static auto fields(auto& m) { return std::tie(m.version, m.plan, m.keys, m.bricks); }
};

struct MountState {
  Keyring::Saved keys;
  client::SavedVolume volume;
  client::fuse::SavedMount mount;

  static auto fields(auto& m) { return std::tie(m.keys, m.volume, m.mount); }
};

/// These two block. A socket that the other end has closed gives EPIPE.
Result<> send_message(int socket, std::string_view bytes);
Result<std::string> receive_message(int socket);

/// The path by which this program was started. It leads to whatever is installed there later.
std::string own_program();

/// The successor, as the mount's process sees it. Destroying it kills it.
class Successor : Immovable {
 public:
  explicit Successor(Loop& loop) : loop_(loop) {}
  ~Successor();

  Task<Result<>> start(std::string program, int fuse);
  /// Sends a message, and fails unless it is accepted in time.
  Task<Result<>> ask(std::string message, Duration limit);
  /// Takes the last step.
  [[noreturn]] void take_over();

 private:
  /// Jobs share it, since they may outlast a cancelled task.
  struct Process {
    ~Process();

    Fd socket;
    std::atomic<pid_t> id = 0;
  };

  Loop& loop_;
  const std::shared_ptr<Process> process_ = std::make_shared<Process>();
};

}  // namespace rdmafs::tools
