// The functions of rdmafs.h.

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "client/library/client.h"

#include "client/library/rdmafs.h"

struct rdmafs_client : rdmafs::library::Client {
  explicit rdmafs_client(uv_loop_t* its_loop) : Client(its_loop), uv(its_loop) {}

  uv_loop_t* uv;
  /// They last as long as the client, since callbacks may name them while it disconnects.
  std::set<std::shared_ptr<rdmafs_file>> files;
};

struct rdmafs_file : std::enable_shared_from_this<rdmafs_file> {
  rdmafs_file(rdmafs_t* owner, rdmafs::client::FileRef opened, int open_flags)
      : fs(owner), file(std::move(opened)), flags(open_flags), calls(owner->loop()) {}

  rdmafs_t* fs;
  rdmafs::client::FileRef file;
  int flags;
  /// Nobody waits in it but the closing.
  rdmafs::RangeLock calls;
};

struct rdmafs_buffer {
  rdmafs::Buffer bytes;
};

namespace rdmafs::library {
namespace {

using client::Files;
using client::Paths;
using client::Volume;
using Outcome = Client::Outcome;

static_assert(RDMAFS_MAX_IO == kMaxPayloadBytes);

Client::Callback callback(rdmafs_cb done, void* context) {
  return [done, context](int64_t result) {
    if (done != nullptr) done(context, result);
  };
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

client::NewFile new_file(uint32_t type, uint32_t mode) {
  return {type | (mode & ALLPERMS), 0, ::geteuid(), ::getegid()};
}

rdmafs_attributes_t to_c(const fs::Attributes& from) {
  return {fs::number(from.id),
          from.size,
          from.blocks,
          from.mtime.seconds,
          from.ctime.seconds,
          from.mtime.nanoseconds,
          from.ctime.nanoseconds,
          from.mode,
          from.links,
          from.uid,
          from.gid};
}

/// For a mount, the kernel sees to this. The last word counts.
bool is_read_only(const Volume& volume) {
  bool read_only = false;
  for (const std::string& flag : volume.options().mount_flags) {
    if (flag == "ro" || flag == "rw") read_only = flag == "ro";
  }
  return read_only;
}

Outcome count_or_failure(const Result<>& done, uint64_t count = 0) {
  return done ? Outcome(static_cast<int64_t>(count)) : propagate(done);
}

Task<Outcome> open_file(rdmafs_t* fs, Volume& volume, std::string path, int flags, uint32_t mode,
                        rdmafs_file_t** out) {
  // To ignore such a flag as O_SYNC would break its promise, and keep us from ever honouring it.
  constexpr int kKnownFlags = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_CLOEXEC;
  if ((flags & ~kKnownFlags) != 0 || (flags & O_ACCMODE) == O_ACCMODE) {
    co_return fail(EINVAL, "rdmafs_open does not take the flags {:#o}; see rdmafs.h", flags);
  }
  if ((flags & (O_ACCMODE | O_CREAT)) != O_RDONLY && is_read_only(volume)) co_return fail(EROFS);
  Paths paths(volume);
  const auto opened = co_await paths.open(std::move(path), flags, new_file(S_IFREG, mode));
  if (!opened) co_return propagate(opened);
  if (auto allowed = volume.files().check_flags(*opened, flags); !allowed)
    co_return propagate(allowed);
  const auto file = std::make_shared<rdmafs_file>(fs, *opened, flags);
  fs->files.insert(file);
  *out = file.get();
  co_return 0;
}

Task<Outcome> close_file(Volume& volume, std::shared_ptr<rdmafs_file> file) {
  file->fs->files.erase(file);
  co_await file->calls.wait_for_earlier();
  const auto flushed = co_await Files::flush(file->file);
  volume.files().close(file->file);
  co_return count_or_failure(flushed);
}

Task<Outcome> read_file(Volume& volume, rdmafs_file_t* file, uint64_t offset, size_t size,
                        rdmafs_buffer_t** out) {
  if ((file->flags & O_ACCMODE) == O_WRONLY) co_return fail(EBADF);
  if (size > kMaxPayloadBytes || offset > INT64_MAX - size) co_return fail(EINVAL);
  const RangeLock::Guard call(file->calls);
  auto bytes = co_await volume.files().read(file->file, offset, size);
  if (!bytes) co_return propagate(bytes);
  // The caller may change it, so it cannot be part of the file's contents that came with the open.
  *out = new rdmafs_buffer{file->file->contents.empty() ? *bytes : Buffer::copy_of(bytes->view())};
  co_return bytes->size();
}

Task<Outcome> write_file(rdmafs_file_t* file, uint64_t offset, Buffer bytes, size_t size) {
  if ((file->flags & O_ACCMODE) == O_RDONLY) co_return fail(EBADF);
  if (size > bytes.size() || offset > INT64_MAX - size) co_return fail(EINVAL);
  if (size == 0) co_return 0;
  const RangeLock::Guard call(file->calls);
  if ((file->flags & O_APPEND) != 0) {
    const auto appended = co_await Files::append(file->file, bytes.slice(0, size));
    co_return count_or_failure(without_value(appended), appended.value_or(0));
  }
  const auto written = co_await Files::write_through(file->file, offset, bytes.slice(0, size));
  co_return count_or_failure(written, size);
}

Task<Outcome> sync_file(rdmafs_file_t* file) {
  const RangeLock::Guard call(file->calls);
  const auto synced = co_await Files::sync(file->file, false);
  co_return count_or_failure(synced);
}

Task<Outcome> stat_path(Volume& volume, std::string path, rdmafs_attributes_t* out) {
  Paths paths(volume);
  const auto inode = co_await paths.find(std::move(path));
  if (!inode) co_return propagate(inode);
  *out = to_c(volume.metadata().view(**inode).attributes);
  co_return 0;
}

Task<Outcome> list_path(Volume& volume, std::string path, rdmafs_entry_cb entry, void* context) {
  Paths paths(volume);
  const auto directory = co_await paths.find(std::move(path));
  if (!directory) co_return propagate(directory);
  const auto listing = co_await volume.lister().open(*directory);
  if (!listing) co_return propagate(listing);
  client::Listing& entries = **listing;
  for (size_t index = 0;; ++index) {
    const auto reached = co_await entries.reach(index);
    if (!reached || index == entries.size()) co_return count_or_failure(reached);
    const client::Listing::Entry listed = entries.at(index);
    Result<client::InodeRef> inode =
        entries.fresh_entry(index).value_or(client::Listing::FreshEntry()).inode;
    if (!*inode) {
      auto found = co_await volume.names().lookup(*directory, listed.name);
      inode = std::move(found);
    }
    if (inode.code() == ENOENT) continue;
    if (inode && (*inode)->is_behind_junction()) {
      const auto described = co_await volume.metadata().complete(*inode);
      if (!described) inode = propagate(described);
    }
    const rdmafs_attributes_t attributes =
        to_c(inode ? (*inode)->attributes() : fs::Attributes{.id = listed.id, .mode = listed.type});
    entry(context, listed.name.c_str(), &attributes);
  }
}

Task<Outcome> change_names(Volume& volume, std::function<Task<Result<>>(Paths&)> change) {
  if (is_read_only(volume)) co_return fail(EROFS);
  Paths paths(volume);
  const auto done = co_await change(paths);
  co_return count_or_failure(done);
}

void run_change(rdmafs_t* fs, const std::function<Task<Result<>>(Paths&)>& change, rdmafs_cb done,
                void* context) {
  fs->run([&](Volume& volume) { return change_names(volume, change); }, callback(done, context));
}

/// Destroys a client, which cannot be done from inside its own loop's code. Each step is the
/// callback of a handle that has closed.
struct Disposal {
  static void begin(rdmafs_t* fs, Client::Callback done, int64_t result) {
    (new Disposal{fs->uv, std::unique_ptr<rdmafs_t>(fs), std::move(done), result})->step_later();
  }

  void step_later() {
    uv_idle_init(loop, &handle);
    handle.data = this;
    uv_close(reinterpret_cast<uv_handle_t*>(&handle),
             [](uv_handle_t* closed) { static_cast<Disposal*>(closed->data)->step(); });
  }

  // `done` comes a turn after the client has gone, by when its own handles are closing too.
  void step() {
    if (fs) {
      if (!fs->owes_callbacks()) fs.reset();
      return step_later();
    }
    const std::unique_ptr<Disposal> self(this);
    done(result);
  }

  uv_loop_t* loop;
  std::unique_ptr<rdmafs_t> fs;
  Client::Callback done;
  int64_t result;
  uv_idle_t handle{};
};

}  // namespace
}  // namespace rdmafs::library

using namespace rdmafs::library;

rdmafs_t* rdmafs_connect(uv_loop_t* loop, const char* volume, const char* options, rdmafs_cb done,
                         void* context) {
  auto* fs = new rdmafs_client(loop);
  fs->run(fs->connect(text_of(volume), text_of(options)), callback(done, context));
  return fs;
}

void rdmafs_disconnect(rdmafs_t* fs, rdmafs_cb done, void* context) {
  fs->disconnect([=](int64_t result) { Disposal::begin(fs, callback(done, context), result); });
}

const char* rdmafs_error(const rdmafs_t* fs) { return fs->last_error().c_str(); }

void rdmafs_open(rdmafs_t* fs, const char* path, int flags, uint32_t mode, rdmafs_file_t** file,
                 rdmafs_cb done, void* context) {
  *file = nullptr;
  fs->run([&](Volume& volume) { return open_file(fs, volume, text_of(path), flags, mode, file); },
          callback(done, context));
}

void rdmafs_close(rdmafs_file_t* file, rdmafs_cb done, void* context) {
  file->fs->run([&](Volume& volume) { return close_file(volume, file->shared_from_this()); },
                callback(done, context));
}

void rdmafs_read(rdmafs_file_t* file, uint64_t offset, size_t size, rdmafs_buffer_t** buffer,
                 rdmafs_cb done, void* context) {
  *buffer = nullptr;
  file->fs->run([&](Volume& volume) { return read_file(volume, file, offset, size, buffer); },
                callback(done, context));
}

void rdmafs_write(rdmafs_file_t* file, uint64_t offset, rdmafs_buffer_t* buffer, size_t size,
                  rdmafs_cb done, void* context) {
  const std::unique_ptr<rdmafs_buffer> owned(buffer);
  const rdmafs::Buffer bytes = owned ? owned->bytes : rdmafs::Buffer();
  file->fs->run([&](Volume& /*volume*/) { return write_file(file, offset, bytes, size); },
                callback(done, context));
}

void rdmafs_fsync(rdmafs_file_t* file, rdmafs_cb done, void* context) {
  file->fs->run([&](Volume& /*volume*/) { return sync_file(file); }, callback(done, context));
}

rdmafs_buffer_t* rdmafs_buffer_new(rdmafs_t* fs, size_t size) {
  return size <= RDMAFS_MAX_IO ? new rdmafs_buffer{fs->allocate(size)} : nullptr;
}

void* rdmafs_buffer_data(const rdmafs_buffer_t* buffer) { return buffer->bytes.data(); }

void rdmafs_buffer_free(rdmafs_buffer_t* buffer) { delete buffer; }

void rdmafs_stat(rdmafs_t* fs, const char* path, rdmafs_attributes_t* attributes, rdmafs_cb done,
                 void* context) {
  fs->run([&](Volume& volume) { return stat_path(volume, text_of(path), attributes); },
          callback(done, context));
}

void rdmafs_list(rdmafs_t* fs, const char* path, rdmafs_entry_cb entry, rdmafs_cb done,
                 void* context) {
  fs->run([&](Volume& volume) { return list_path(volume, text_of(path), entry, context); },
          callback(done, context));
}

void rdmafs_mkdir(rdmafs_t* fs, const char* path, uint32_t mode, rdmafs_cb done, void* context) {
  run_change(
      fs,
      [name = text_of(path), mode](Paths& paths) {
        return paths.make(name, new_file(S_IFDIR, mode));
      },
      done, context);
}

void rdmafs_rename(rdmafs_t* fs, const char* from, const char* to, rdmafs_cb done, void* context) {
  run_change(
      fs,
      [old = text_of(from), name = text_of(to)](Paths& paths) { return paths.rename(old, name); },
      done, context);
}

void rdmafs_unlink(rdmafs_t* fs, const char* path, rdmafs_cb done, void* context) {
  run_change(
      fs, [name = text_of(path)](Paths& paths) { return paths.remove(name); }, done, context);
}
