// Clients change a small tree at random while it is adopted as a subvolume, or made as one in
// another group. Calls may fail. All that is checked is that the command can be finished, and that
// every copy's counts end up equal to its files.

#include "client/volume/paths.h"
#include "tests/simulation/faults/strike.h"
#include "tests/simulation/subvolume_counts.h"
#include "tests/simulation/workloads/workload.h"
#include "tools/admin/subvolume_edits.h"

namespace rdmafs::simulation {
namespace {

using client::Files;
using client::Paths;

class SubvolumeWorkload final : public Workload {
 public:
  using Workload::Workload;

  [[nodiscard]] size_t actors() const override { return 3; }

  Task<> step() override {
    if (is_making_) co_return;
    if (!top_.empty() && !is_administering_ && dice_.one_in(8)) co_return co_await administer();
    ClientHost& client = any_client();
    const bool makes = is_making_ = top_.empty();
    const ClientHost::Activity activity = [&](Volume& volume) {
      return makes ? make(volume) : change(volume, client);
    };
    co_await client.run(activity);
    if (makes) is_making_ = false;
  }

  Task<> verify() override {
    if (top_.empty()) co_return;
    if (home_ != 0) {
      const auto finished = co_await create();
      // With lost objects, the home may have been rolled back.
      if (is_misplaced_ || world_.excuses.has_lost_objects()) co_return;
      if (!finished) co_return broken("the subvolume cannot be made: {}", finished.error().text());
    }
    const std::string name = home_ == 0 ? top_ : fs::name_at_home(root_).text;
    const auto miscount = co_await find_miscount(world_, home_, name, root_ != fs::FileId::kNone);
    if (miscount) broken("{}", *miscount);
  }

 private:
  Task<> make(Volume& volume) {
    const std::string name = fresh_name();
    const bool is_made = co_await make_durable(volume, name, S_IFDIR | 0755);
    if (is_made) top_ = home_ == 0 ? name : name + "/new";
  }

  Task<> administer() {
    is_administering_ = true;
    [[maybe_unused]] const auto done = co_await create();
    is_administering_ = false;
  }

  Task<Result<>> create() {
    const Raised running(world_.workload_commands);
    const tools::SubvolumeLimits limits{dice_.one_of({fs::kNoLimit, 3 * fs::kStripeUnit}),
                                        dice_.one_of({fs::kNoLimit, uint64_t{8}})};
    const OperatorHost::Command create = [&](tools::Admin& admin) {
      fs::VolumeAddress address = world_.volume_address();
      address.subdirectory = {top_.substr(0, top_.find('/'))};
      if (home_ != 0) address.subdirectory.emplace_back("new");
      auto made = tools::create_subvolume(admin, address, limits, home_);
      // A power cut can take a new junction's id, and leave an empty directory.
      if (made.code() == EEXIST && losses() > 0) {
        made = tools::create_subvolume(admin, address, limits, std::nullopt);
        is_misplaced_ = true;
      }
      if (made) root_ = made->root;
      return without_value(made);
    };
    const std::string words = "subvolume create " + top_;
    co_return co_await world_.admin.command(words, create);
  }

  std::string any_directory() { return top_ + dice_.one_of({"", "", "/d", "/e", "/d/d", "/d/e"}); }
  // Compilers evaluate the operands of + in different orders.
  std::string any_file() {
    const std::string directory = any_directory();
    return directory + dice_.one_of({"/f", "/g"});
  }

  Task<> change(Volume& volume, ClientHost& client) {
    Paths paths(volume);
    for (int n = 0; n < 3; ++n) {
      const bool is_directory = dice_.one_in(3);
      const std::string one = is_directory ? any_directory() + "/d" : any_file();
      const std::string other = is_directory ? any_directory() + "/e" : any_file();
      const client::NewFile directory{.mode = S_IFDIR | 0755};
      const uint64_t kind = dice_.below(6);
      auto changing = kind == 0      ? paths.remove(one)
                      : kind == 1    ? paths.rename(one, other)
                      : is_directory ? paths.make(one, directory)
                      : kind == 2    ? link(volume, one)
                                     : resize(volume, client, one);
      const auto done = co_await changing;
      note("change {} to {} and {}: {}", kind, one, other, done ? "done" : done.error().text());
    }
  }

  Task<Result<>> link(Volume& volume, std::string path) {
    Paths paths(volume);
    const std::string target = any_directory();
    const auto file = co_await paths.find(path);
    const auto directory = co_await paths.find(target);
    if (!file || !directory) co_return fail(ENOENT);
    const std::string name = "g";
    co_return co_await volume.names().link(*file, *directory, name);
  }

  Task<Result<>> resize(Volume& volume, ClientHost& client, std::string path) {
    Paths paths(volume);
    const client::NewFile wanted{.mode = S_IFREG | 0644};
    const auto file = co_await paths.open(path, O_RDWR | O_CREAT, wanted);
    if (!file) co_return propagate(file);
    co_await dawdle(client);
    const uint64_t offset = dice_.below(dice_.one_in(4) ? 3 * fs::kStripeUnit : 9000);
    const Buffer bytes = Buffer::copy_of(std::string(1 + dice_.below(3000), 'x'));
    const fs::AttributeChanges changes{.size = offset};
    if (dice_.one_in(3)) {
      [[maybe_unused]] const auto appended = co_await Files::append(*file, bytes);
    }
    auto resizing = dice_.one_in(3) ? volume.metadata().set((*file)->writer->inode(), changes)
                                    : Files::write_through(*file, offset, bytes);
    auto done = co_await resizing;
    volume.files().close(*file);
    co_return done;
  }

  const fs::GroupIndex home_ = dice_.below(world_.shape.groups);
  std::string top_;
  /// Once the command has succeeded.
  fs::FileId root_{};
  bool is_making_ = false;
  bool is_administering_ = false;
  bool is_misplaced_ = false;
};

}  // namespace

std::unique_ptr<Workload> subvolume_workload(World& world, std::string name, uint64_t seed) {
  return std::make_unique<SubvolumeWorkload>(world, std::move(name), seed);
}

}  // namespace rdmafs::simulation
