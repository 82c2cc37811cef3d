// Clients keep looking at one name, mostly under delegations, while one at a time changes it. Each
// look must show every change that had returned before it began.

#include <algorithm>

#include "tests/simulation/workloads/workload.h"

namespace rdmafs::simulation {
namespace {

using client::Files;

constexpr const char* kName = "file";
constexpr const char* kNoteXattr = "user.cached";

class CacheWorkload final : public Workload {
 public:
  using Workload::Workload;

  [[nodiscard]] size_t actors() const override { return 3; }

  Task<> step() override {
    ClientHost& client = any_client();
    const bool changes = !is_changing_ && (!round_ || dice_.one_in(2));
    if (!changes && !round_) co_return;
    is_changing_ |= changes;
    const ClientHost::Activity activity = [&](Volume& volume) {
      return changes ? change(volume) : watch(volume, client, round_);
    };
    const bool has_finished = co_await client.run(activity);
    if (!changes) co_return;
    is_changing_ = false;
    if (!has_finished) round_.reset();
  }

  Task<> verify() override {
    ClientHost& client = any_client();
    const ClientHost::Activity activity = [&](Volume& volume) {
      return watch(volume, client, round_);
    };
    if (round_) co_await client.run(activity);
  }

 private:
  /// The owner is 0 while the name is free.
  struct State {
    uint32_t owner = 0;
    uint64_t size = 0;
    std::string note;
  };
  /// One directory's life. It is short, since what changes often is not delegated.
  struct Round {
    std::string directory;
    uint64_t losses = 0;
    /// Those after the last that is `done` may have come about or not.
    std::vector<State> states{State()};
    size_t done = 0;
  };
  using RoundPtr = std::shared_ptr<Round>;

  // ---- Changes

  Task<> change(Volume& volume) {
    if (!round_ || round_->losses != losses() || round_->states.size() > 5) {
      const auto round = std::make_shared<Round>(Round{fresh_name(), losses()});
      const bool is_made = co_await make_durable(volume, round->directory, S_IFDIR | 0755);
      round_ = is_made ? round : nullptr;
      co_return;
    }
    const RoundPtr round = round_;
    const InodeRef directory = co_await find(volume, round->directory);
    if (!directory) co_return;
    const auto changed = co_await change_in(volume, directory, round);
    if (worked(changed, "a change", round->losses != losses() || may_be_in_doubt(changed.code()))) {
      round->done = round->states.size() - 1;
      note("state {} of {} is done", round->done, round->directory);
    } else {
      round_.reset();
    }
  }

  Task<Result<>> change_in(Volume& volume, InodeRef directory, RoundPtr round) {
    const uint64_t choice = round->states.back().owner == 0 ? 0 : dice_.below(6);
    const uint32_t next = ++last_number_;
    State& state = round->states.emplace_back(State(round->states.back()));
    if (choice < 2) state = {choice == 0 ? next : 0};
    if (choice == 2) state.owner = next;
    if (choice == 3) state.note = std::to_string(next);
    if (choice > 3) ++state.size;
    const State wanted = state;
    const std::string name = kName;
    if (choice == 0) co_return co_await replace(volume, directory, next);

    const auto file = co_await volume.names().lookup(directory, name);
    if (!file) co_return propagate(file);
    if (choice == 1) co_return co_await volume.names().remove(directory, name, false);
    const fs::AttributeChanges changes{.uid = next};
    auto call = choice == 2   ? volume.metadata().set(*file, changes)
                : choice == 3 ? volume.metadata().set_xattr(*file, kNoteXattr,
                                                            Buffer::copy_of(wanted.note), {})
                              : extend(volume, *file, wanted.size);
    co_return co_await call;
  }

  /// It makes the file under its name, or renames it there.
  Task<Result<>> replace(Volume& volume, InodeRef directory, uint32_t owner) {
    const client::NewFile wanted{.mode = S_IFREG | 0644, .uid = owner};
    const std::string name = kName;
    if (dice_.one_in(2)) {
      const auto made = co_await volume.names().create(directory, name, wanted);
      if (made.code() != EEXIST) co_return without_value(made);
    }
    const std::string draft = fresh_name();
    const auto made = co_await volume.names().create(volume.top(), draft, wanted);
    if (!made) co_return propagate(made);
    const auto mode = fs::Rename::Mode::kReplace;
    co_return co_await volume.names().rename(volume.top(), draft, directory, name, mode);
  }

  static Task<Result<>> extend(Volume& volume, InodeRef inode, uint64_t size) {
    const auto file = co_await volume.files().open(inode, true, client::Prefetch::kNever);
    if (!file) co_return propagate(file);
    const Buffer byte = Buffer::copy_of("x");
    auto written = co_await Files::write_behind(*file, size - 1, byte);
    auto flushed = co_await Files::flush(*file);
    volume.files().close(*file);
    co_return written ? flushed : written;
  }

  // ---- Looking

  /// `since` is the round's `done` when the look began.
  void expect(const Round& round, size_t since, const std::string& seen, auto matches) {
    const auto allowed = std::span(round.states).subspan(since);
    if (round.losses == losses() && std::ranges::none_of(allowed, matches))
      broken("{} shows {}, although state {} was done", round.directory, seen, since);
  }

  Task<> watch(Volume& volume, ClientHost& client, RoundPtr round) {
    if (!round) co_return;
    const InodeRef directory = co_await find(volume, round->directory);
    for (uint64_t left = 2 + dice_.below(12); directory && left > 0; --left) {
      auto call =
          dice_.one_in(4) ? list(volume, directory, round) : look(volume, client, directory, round);
      co_await call;
      co_await dawdle(client);
    }
  }

  Task<> list(Volume& volume, InodeRef directory, RoundPtr round) {
    const size_t since = round->done;
    const auto listing = co_await volume.lister().open(directory);
    if (!worked(listing, "listing " + round->directory)) co_return;
    const bool is_empty = (*listing)->size() == 0;
    expect(*round, since, is_empty ? "no name" : "a name",
           [&](const State& state) { return is_empty == (state.owner == 0); });
  }

  Task<> look(Volume& volume, ClientHost& client, InodeRef directory, RoundPtr round) {
    const size_t since = round->done;
    const std::string name = kName;
    const auto file = co_await volume.names().lookup(directory, name);
    if (file.code() != ENOENT && !worked(file, "a lookup", round->losses != losses())) co_return;
    const fs::Attributes seen = file ? (*file)->attributes() : fs::Attributes();
    expect(*round, since, fmt::format("owner {} and size {}", seen.uid, seen.size),
           [&](const State& state) { return state.owner == seen.uid && state.size == seen.size; });
    if (!file) co_return;

    const std::optional<std::string> xattr = kNoteXattr;
    const auto value = co_await volume.metadata().get_xattr(*file, xattr);
    const std::string text(value.value_or(Buffer()).view());
    if (value || value.code() == ENODATA) {
      expect(*round, since, fmt::format("the note '{}'", text), [&](const State& state) {
        return state.note == text || (state.owner == 0 && text.empty());
      });
    }
    if (dice_.one_in(2)) co_await hold_open(volume, client, *file, round);
  }

  /// It must stay readable, whoever removes it meanwhile.
  Task<> hold_open(Volume& volume, ClientHost& client, InodeRef inode, RoundPtr round) {
    const auto file = co_await volume.files().open(inode, false, client::Prefetch::kNever);
    if (!worked(file, "an open", file.code() == ESTALE)) co_return;
    const uint64_t size = inode->attributes().size;
    co_await dawdle(client);
    co_await dawdle(client);
    const auto bytes = co_await volume.files().read(*file, 0, 100);
    const bool is_excused = round->losses != losses() ||
                            (bytes.code() == ESTALE && world_.excuses.may_have_lost_lease());
    if (worked(bytes, "reading an open file", is_excused) && !is_excused && bytes->size() < size)
      broken("an open file of {} bytes has only {}", size, bytes->size());
    volume.files().close(*file);
  }

  /// Null while there is none.
  RoundPtr round_;
  bool is_changing_ = false;
  uint32_t last_number_ = 0;
};

}  // namespace

std::unique_ptr<Workload> cache_workload(World& world, std::string name, uint64_t seed) {
  return std::make_unique<CacheWorkload>(world, std::move(name), seed);
}

}  // namespace rdmafs::simulation
