#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/fuse/libfuse.h"
#include "client/fuse/request_reader.h"
#include "client/fuse/saved_mount.h"

namespace rdmafs::client::fuse {

/// A mount, and its /dev/fuse descriptor on the loop. Destroying it unmounts, unless another
/// mount has taken its place.
class Channel : Immovable {
 public:
  struct Config {
    std::string source;
    std::string mountpoint;
    std::vector<std::string> flags;
    fuse_lowlevel_ops operations{};
    void* userdata = nullptr;
    /// See RequestReader::Hooks.
    std::function<Buffer(size_t)> allocate;
    std::function<void()> unmounted;
  };

  static Result<std::unique_ptr<Channel>> mount(Loop& loop, Config config);
  /// Takes over another process's mount. It reads no request until reader() is started.
  static Result<std::unique_ptr<Channel>> adopt(Loop& loop, Config config, int fd,
                                                const SavedChannel& saved);

  Channel(Config config, fuse_session* session) : config_(std::move(config)), session_(session) {}
  ~Channel();

  [[nodiscard]] fuse_session* session() const { return session_; }
  [[nodiscard]] const SavedChannel& save() const { return saved_; }
  RequestReader& reader() { return *reader_; }
  /// Handles a request that has been read before.
  void handle(const Buffer& request);
  /// The request that is being handled, if it is one that may wait for a lock.
  [[nodiscard]] std::string lock_request() const;

  /// Keeps bytes of the request that is being handled beyond its callback.
  [[nodiscard]] Buffer keep(const char* bytes, size_t size) const;

  /// Whether the request that is being handled is to clear the file's set-id bits. libfuse does not
  /// pass that flag on.
  [[nodiscard]] bool drops_set_id() const { return drops_set_id_; }
  /// Whether it is harmless for that request to take effect after EINTR, and then to come again.
  [[nodiscard]] bool is_repeatable() const;

 private:
  static Result<std::unique_ptr<Channel>> open(Config config, const std::string& options);
  void attach(Loop& loop);
  void answer_init(const Buffer& request);

  const Config config_;
  fuse_session* session_;
  SavedChannel saved_;
  /// libfuse has made the mount itself, so it can end it.
  bool is_libfuses_ = false;
  std::optional<RequestReader> reader_;
  /// The one that is being handled.
  Buffer request_;
  bool drops_set_id_ = false;
};

}  // namespace rdmafs::client::fuse
