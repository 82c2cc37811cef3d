// Changes to different directories, which must not wait for one another.

#include <future>
#include <latch>

#include "fs/system/linux_host.h"
#include "tests/fs/brick/served_brick.h"

namespace rdmafs::test {
namespace {

using namespace fs;

class SideBySide : public ServedBrick {
 protected:
  /// Stops the brick, and opens its store for the test's own threads.
  void open_store() {
    crash();
    store_ = Store::open(linux_host(), "brick", "vol", silent_).value();
  }

  const Log silent_;
  std::unique_ptr<Store> store_;
};

TEST_F(SideBySide, ACreationThatHangsHoldsUpOnlyItsOwnDirectory) {
  const FileId slow = create("slow", S_IFDIR);
  const FileId quick = create("quick", S_IFDIR);
  const FileId late = new_id();
  Create::Request other = creation("made");
  other.name.parent = quick;
  open_store();

  std::latch has_name(1);
  std::latch may_end(1);
  const File directory = store_->files.open(slow).value();
  auto hanging = std::async(std::launch::async, [&] {
    return store_->files.create(directory, "late", late, [&] {
      auto made = directory->open("late", O_RDWR | O_CREAT);
      has_name.count_down();
      may_end.wait();
      return made;
    });
  });
  has_name.wait();
  auto finding = std::async(std::launch::async,
                            [&] { return store_->handle(Lookup::Request{{slow, "late"}}); });
  EXPECT_TRUE(store_->handle(other));
  EXPECT_TRUE(store_->handle(Rename::Request{{quick, "made"}, {quick, "moved"}, other.file}));
  EXPECT_TRUE(store_->handle(Remove::Request{{quick, "moved"}, other.file}));
  EXPECT_EQ(finding.wait_for(100ms), std::future_status::timeout) << "it has no id yet";
  may_end.count_down();
  EXPECT_TRUE(hanging.get());
  EXPECT_EQ(finding.get().value().id, late);
}

TEST_F(SideBySide, ARestartFinishesEveryCreationThatWasUnderWay) {
  std::vector<Intent> intents;
  for (size_t n = 0; n < Intents::kMaxAtOnce; ++n)
    intents.push_back({{create(std::to_string(n), S_IFDIR), "new"}, new_id()});
  open_store();
  {
    Intents records;
    ASSERT_TRUE(records.load(store_->directory->private_directory(),
                             [](const Intent&) { return Result<>(); }));
    std::vector<Intents::Claim> claims;
    for (const Intent& intent : intents) {
      write_file(fmt::format("brick/{}/new", claims.size()), "");
      claims.push_back(records.record(intent).value());
    }
  }
  store_.reset();
  restart();
  for (const Intent& intent : intents) EXPECT_EQ(call<Lookup>({intent.name}).value().id, intent.id);
}

}  // namespace
}  // namespace rdmafs::test
