// Writes, truncation, holes and fsync on a file that clients hand to each other by closing it.

#include "tests/simulation/workloads/file_model.h"
#include "tests/simulation/workloads/workload.h"

namespace rdmafs::simulation {
namespace {

using client::Files;

class FileWorkload final : public Workload {
 public:
  using Workload::Workload;

  Task<> step() override {
    ClientHost& client = any_client();
    const uint64_t choice = dice_.below(40);
    const ClientHost::Activity activity = [&](Volume& volume) {
      if (path_.empty() || is_abandoned_ || choice == 0) return replace_file(volume);
      if (choice == 1) return stat_after_timeout(volume, client);
      return choice == 2 ? set_id_bit(volume) : use(volume, client);
    };
    const bool has_finished = co_await client.run(activity);
    if (has_finished) co_return;
    model_.failed();
    is_abandoned_ = true;
  }

  Task<> verify() override {
    const ClientHost::Activity activity = [this](Volume& volume) { return read_all(volume); };
    ClientHost& client = any_client();
    co_await client.run(activity);
  }

 private:
  void catch_up() {
    if (std::exchange(seen_losses_, losses()) == losses()) return;
    model_.lost();
    has_set_id_.reset();
  }

  void check(const std::optional<std::string>& fault) {
    if (fault) broken("{}: {}", path_, *fault);
  }

  /// Near a border between two units, where most can go wrong.
  uint64_t draw_offset() {
    const uint64_t border = dice_.below(units_) * fs::kStripeUnit;
    const uint64_t offset = border + dice_.below(16'000);
    return (offset - std::min<uint64_t>(offset, 8000)) / alignment_ * alignment_;
  }

  Edit draw_edit() {
    const uint64_t begin = draw_offset();
    const uint64_t most =
        dice_.one_in(200) ? kMaxPayloadBytes : dice_.one_of({10, 5000, 5000, 20'000});
    const uint64_t end = begin + 1 + dice_.below(most);
    const uint64_t choice = dice_.below(16);
    if (choice == 0) return {Edit::Kind::kPunch, begin, end};
    if (choice == 1) return {Edit::Kind::kAllocate, begin, end};
    if (choice < 4) return {Edit::Kind::kTruncate, dice_.one_in(4) ? 0 : begin, UINT64_MAX};
    return {Edit::Kind::kWrite, begin, end, ++last_stamp_};
  }

  Task<> replace_file(Volume& volume) {
    if (is_abandoned_) co_await read_all(volume);
    const std::string old = std::exchange(path_, {});
    if (!old.empty()) {
      const auto removed = co_await volume.names().remove(volume.top(), old, false);
      worked(removed, "removing " + old, may_be_in_doubt(removed.code()));
    }
    const std::string name = fresh_name();
    const bool is_made = co_await make_durable(volume, name, S_IFREG | 0644);
    if (!is_made) co_return;
    path_ = name;
    model_ = {};
    is_abandoned_ = false;
    has_set_id_ = false;
    units_ = world_.shape.is_reshaped ? dice_.one_of({2, 3, 6, 6}) : dice_.one_of({1, 1, 2, 3, 6});
    alignment_ = dice_.one_of({1, 4096});
  }

  Task<> use(Volume& volume, ClientHost& client) {
    const uint64_t before = losses();
    FileRef file = co_await open(volume, path_);
    if (!file) co_return;
    const fs::Attributes attributes = file->inode().attributes();
    note("{} opened {}, of {} bytes", client.machine.name, path_, attributes.size);
    catch_up();
    check(model_.now().check_size(attributes.size));
    if (losses() == before) model_.saw_size(attributes.size);
    if (has_set_id_ == ((attributes.mode & S_ISUID) == 0))
      broken("{} has the mode {:o}", path_, attributes.mode);

    bool is_well = true;
    for (uint64_t left = 1 + dice_.below(6); left > 0 && is_well; --left) {
      co_await dawdle(client);
      const uint64_t choice = dice_.below(11);
      auto call = choice < 5    ? change(volume, file)
                  : choice < 7  ? sync(file)
                  : choice < 9  ? read(volume, file)
                  : choice < 10 ? seek(volume, file)
                                : reopen(volume, &file);
      const bool has_worked = co_await call;
      is_well = has_worked;
    }
    co_await close(volume, file);
  }

  Task<> close(Volume& volume, FileRef file) {
    const auto flushed = co_await Files::flush(file);
    if (ends_well(flushed, "close")) model_.flushed();
    model_.closed();
    volume.files().close(file);
  }

  /// The new descriptor's fsync must answer for what was written through the old one.
  Task<bool> reopen(Volume& volume, FileRef* file) {
    const bool is_settled = co_await settle(*file);
    if (!is_settled) co_return false;
    const auto again =
        co_await volume.files().open((*file)->writer->inode(), true, client::Prefetch::kNever);
    if (!worked(again, "opening it again")) co_return false;
    note("changed to another descriptor");
    volume.files().close(std::exchange(*file, *again));
    co_return true;
  }

  bool ends_well(const Result<>& outcome, const std::string& call) {
    catch_up();
    if (worked(outcome, call)) return true;
    model_.failed();
    has_set_id_.reset();
    return false;
  }

  Task<Result<>> send(Volume& volume, const FileRef& file, const Edit& edit) {
    const uint64_t size = edit.end - edit.begin;
    if (edit.kind == Edit::Kind::kTruncate)
      return volume.metadata().set(file->writer->inode(), {.size = edit.begin}, file, true);
    if (edit.kind != Edit::Kind::kWrite) {
      const uint32_t flags =
          edit.kind == Edit::Kind::kPunch ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE : 0;
      return Files::allocate(file, flags, edit.begin, size, true);
    }
    Buffer data = Buffer::copy_of(stamped_bytes(edit.stamp, edit.begin, size));
    if (dice_.one_in(3)) return Files::write_through(file, edit.begin, std::move(data), true);
    return Files::write_behind(file, edit.begin, std::move(data), true);
  }

  Task<bool> change(Volume& volume, FileRef file) {
    const Edit edit = draw_edit();
    note("{}", edit.text());
    catch_up();
    model_.begin(edit);
    if (has_set_id_) has_set_id_ = false;
    const auto done = co_await send(volume, file, edit);
    co_return ends_well(done, edit.text());
  }

  Task<bool> sync(FileRef file) {
    const bool data_only = dice_.one_in(2);
    const auto synced = co_await Files::sync(file, data_only);
    if (!ends_well(synced, "fsync")) co_return false;
    note("synced");
    model_.synced();
    co_return true;
  }

  /// A write that was sent behind may have failed. If so, only the next close says so.
  Task<bool> settle(FileRef file) {
    const auto flushed = co_await Files::flush(file);
    co_return ends_well(flushed, "close of a duplicate");
  }

  Task<bool> read_at(Volume& volume, FileRef file, uint64_t offset, uint32_t size) {
    const auto got = co_await volume.files().read(file, offset, size);
    if (!got && world_.excuses.must_serve_reads())
      broken("a read failed, although a mirror could serve it");
    if (!worked(got, "read")) co_return false;
    catch_up();
    if (!model_.now().check_read(offset, size, got->view())) co_return true;
    co_await settle(file);
    check(model_.now().check_read(offset, size, got->view()));
    co_return false;
  }

  Task<bool> read(Volume& volume, FileRef file) {
    const uint64_t offset = draw_offset();
    return read_at(volume, std::move(file), offset, dice_.one_of({100, 16'000, 40'000}));
  }

  Task<bool> seek(Volume& volume, FileRef file) {
    const uint64_t offset = draw_offset();
    const bool for_hole = dice_.one_in(2);
    const bool is_settled = co_await settle(file);
    if (!is_settled) co_return false;
    const auto found = co_await volume.files().seek(file, offset, for_hole);
    if (found.code() != ENXIO && !worked(found, "lseek")) co_return false;
    catch_up();
    if (for_hole && found) check(model_.now().check_hole(*found, *found + 1));
    if (!for_hole) check(model_.now().check_hole(offset, found.value_or(UINT64_MAX)));
    co_return true;
  }

  Task<> read_all(Volume& volume) {
    if (path_.empty()) co_return;
    const FileRef file = co_await open(volume, path_);
    if (!file) co_return;
    catch_up();
    for (uint64_t offset = 0; offset <= model_.now().most_size(); offset += kMaxPayloadBytes)
      co_await read_at(volume, file, offset, kMaxPayloadBytes);
    volume.files().close(file);
  }

  Task<> stat_after_timeout(Volume& volume, ClientHost& client) {
    const InodeRef inode = co_await find(volume, path_);
    if (!inode) co_return;
    client.remember(inode);
    co_await sleep_for(client.loop(), 1s);
    const auto refreshed = co_await volume.metadata().refresh(inode);
    catch_up();
    if (worked(refreshed, "stat"))
      check(model_.now().check_size(volume.metadata().view(*inode).attributes.size));
  }

  Task<> set_id_bit(Volume& volume) {
    const InodeRef inode = co_await find(volume, path_);
    if (!inode) co_return;
    note("set the set-user-id bit");
    catch_up();
    has_set_id_ = true;
    const fs::AttributeChanges changes{.mode = S_ISUID | 0755};
    const auto set = co_await volume.metadata().set(inode, changes);
    ends_well(set, "chmod");
  }

  /// Empty while it has no file.
  std::string path_;
  FileModel model_;
  /// Empty if it may be either way.
  std::optional<bool> has_set_id_;
  /// A client was killed, and its last changes may land at any time. So nobody makes more.
  bool is_abandoned_ = false;
  uint64_t units_ = 1;
  uint64_t alignment_ = 1;
  uint64_t seen_losses_ = 0;
  Stamp last_stamp_ = 0;
};

}  // namespace

std::unique_ptr<Workload> file_workload(World& world, std::string name, uint64_t seed) {
  return std::make_unique<FileWorkload>(world, std::move(name), seed);
}

}  // namespace rdmafs::simulation
