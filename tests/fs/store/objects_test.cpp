// A brick's parts of striped files, as group 0 and the clients use them.

#include "fs/system/linux_host.h"
#include "tests/fs/brick/served_brick.h"

namespace rdmafs::test {
namespace {

using Objects = ServedBrick;

TEST_F(Objects, TakeWritesOfTheirOwnGenerationOnly) {
  const FileId object = fs::object_id(FileId{99});
  const auto write = [&](fs::Generation generation) {
    return call<fs::Write>({object, 0, std::nullopt, generation, Buffer::copy_of("bytes")});
  };
  EXPECT_EQ(write(1).code(), ESTALE);
  EXPECT_EQ(code<fs::ShapeObject>({object, 1, 5}), ESTALE) << "a lost object must not be made anew";
  ASSERT_EQ(code<fs::ShapeObject>({object, 1, 0}), 0);
  EXPECT_EQ(write(1).code(), 0);
  EXPECT_EQ(call<fs::ShapeObject>({object, 1, 0}).value().attributes.size, 5U) << "sent twice";
  EXPECT_EQ(call<fs::ShapeObject>({object, 2, 3}).value().attributes.size, 3U);
  EXPECT_TRUE(write(1).is(fs::kStaleLayout));
  EXPECT_TRUE(call<fs::ShapeObject>({object, 1, 0}).is(fs::kStaleLayout));
  EXPECT_EQ(code<fs::HardLink>({object, {kRoot, "name"}}), ESTALE);
  EXPECT_EQ(code<fs::RemoveObjects>({{create("file")}}), EINVAL);
}

TEST_F(Objects, KeepTheirOwnerWhenALateShapingIsRefused) {
  const FileId object = fs::object_id(FileId{99});
  ASSERT_EQ(code<fs::ShapeObject>({.file = object, .generation = 2, .ids = fs::QuotaIds{7, 7}}), 0);
  EXPECT_TRUE(call<fs::ShapeObject>({.file = object, .generation = 1, .ids = fs::QuotaIds()})
                  .is(fs::kStaleLayout));
  EXPECT_EQ(call<fs::GetAttributes>({object}).value().uid, 7U);
}

using Commits = ClusterTest;

TEST_F(Commits, AreRefusedForAnObjectThatTheLayoutHasForgotten) {
  must(mkdir("brick", 0700));
  write_file("brick/file", "");
  const Log log;
  const auto store = fs::Store::open(fs::linux_host(), "brick", "vol", log).value();
  const FileId file = store->handle(fs::Lookup::Request{{kRoot, "file"}}).value().id;
  const fs::Layout layout{.key = file, .objects = {{.group = 1, .exists = true}, {.group = 2}}};
  ASSERT_TRUE(store->handle(fs::SetLayout::Request{file, layout}));
  const auto commit_to = [&](fs::GroupIndex group) {
    return store->handle(fs::Commit::Request{.file = file,
                                             .generation = layout.generation,
                                             .offset = group * fs::kStripeUnit,
                                             .size_bytes = 1,
                                             .stored = {{.where = {.group = group}}}});
  };
  EXPECT_TRUE(commit_to(1));
  EXPECT_TRUE(commit_to(2).is(fs::kStaleLayout));
}

TEST_F(Commits, ASyncFromBeforeACutDoesNotMakeAnObjectOweWhatWasCutOff) {
  must(mkdir("brick", 0700));
  write_file("brick/file", "");
  const Log log;
  const auto store = fs::Store::open(fs::linux_host(), "brick", "vol", log).value();
  const FileId file = store->handle(fs::Lookup::Request{{kRoot, "file"}}).value().id;
  fs::Layout layout{.key = file, .objects = {{.group = 1, .exists = true}}};
  layout.histories.emplace_back().written = {.version = 3, .length = 10};
  ASSERT_TRUE(store->handle(fs::SetLayout::Request{file, layout}));

  const auto note = [&](fs::ObjectMark mark) {
    std::ignore = store->handle(fs::NoteSynced::Request{file, layout.generation, {mark}});
    return store->handle(fs::GetLayout::Request{file, true})
        .value()
        .layout->histories[0]
        .synced.length;
  };
  EXPECT_EQ(note({.version = 3, .length = 500}), 0U);
  EXPECT_EQ(note({.version = 3, .length = 10}), 10U);
}

}  // namespace
}  // namespace rdmafs::test
