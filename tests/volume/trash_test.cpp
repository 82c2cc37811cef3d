// The trash: what it keeps, what it gives back, and when it gives way.

#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Trash : public ReplicaTest {
 protected:
  void start_with_trash(Shape shape, const std::string& time = "1h") {
    start(shape);
    reshape("set", "trash-time " + time);
  }
  static Outcome trash(const std::string& words) {
    return run("rdmafs trash " + words + " --key-file key");
  }
  static void restore(const std::string& words) {
    sh("rdmafs trash restore " + words + " --key-file key");
  }
  static std::string listed(const std::string& path = "a") {
    return sh("rdmafs trash list " + path + " --key-file key --json | jq -c '[.files[].path]'");
  }

  /// All that there is to know of a tree, with the inode numbers of its regular files.
  static std::string describe(const std::string& top) {
    return sh("cd " + top + R"(; find . -printf '%p %y %m %U:%G %n %T@ %l' \
      \( -type f -printf ' %s %i' -o -true \) -printf '\n' | sort
      find . -print0 | sort -z | xargs -0 getfattr -hdm- -e hex
      find . -type f -size +0 -print0 | sort -z | xargs -0r cksum)");
  }
  static void make_odd_tree(const std::string& top) {
    sh("mkdir " + top + "; cd " + top +
       R"(
      mkdir -p d/deep/er empty acl; echo one > d/file; ln d/file d/deep/twin; ln d/file third
      head -c 3000000 /dev/urandom > d/large; ln -s d/file link; ln -P link link2; mkfifo d/fifo
      mknod node c 1 3; touch $'odd\n\377 name' $(printf 'x%.0s' {1..255})
      mkdir acl/plain; setfacl -m u:7:rx -m d:u:8:rw acl; mkdir acl/heir
      setfattr -n user.note -v kept d d/file; chown -h 5:6 d link d/large; chmod 2750 d
      chmod 4711 d/large; chmod 1777 empty; touch -h -d 2001-02-03 d d/deep empty link d/file .)");
  }
};

TEST_F(Trash, ATreeThatWasRemovedAcrossAFailoverComesBackExactly) {
  start_with_trash({2, 3});
  make_odd_tree("a/top");
  const size_t files = sized(600, 3000, 100'000);
  for (size_t n = 0; n < files / 100; ++n) make_files(fmt::format("a/top/{}", n), 100);
  const std::string before = describe("a/top");

  Process removing("rm -rf a/top", "rm.log", "rm.log");
  EXPECT_TRUE(eventually([&] { return status(".trash.names") != "0"; }));
  Brick& first = primary();
  first.crash();
  EXPECT_EQ(removing.wait(1000s), 0);
  first.start();
  await_healing();
  primary().restart();
  expect_equal_copies();
  EXPECT_FALSE(exists("a/top"));

  restore("a/top");
  EXPECT_EQ(describe("b/top"), before);
  EXPECT_EQ(digest(describe("a/top")), digest(before));
  EXPECT_EQ(status(".trash.names"), "0");
  EXPECT_TRUE(eventually([] {
    return sh("find brick*/.rdmafs/{trash,orphans} -type f 2>/dev/null || true").empty();
  }));
  expect_equal_copies();
}

TEST_F(Trash, ABrickThatWasHealedOrIsNewHasItToo) {
  start_with_trash({1, 2});
  write_file("a/file", "kept");
  must(unlink("a/file"));
  reshape("add-brick", "replica 3" + blank_bricks(1));
  await_healing();
  reshape("remove-brick", "replica 1 " + brick(0).address() + " " + brick(1).address() + " --wait");
  restore("a/file");
  EXPECT_EQ(read_file("b/file"), "kept");
}

TEST_F(Trash, RestoringOverwritesNothingAndTakesTheNewest) {
  start_with_trash({1, 1});
  sh("mkdir a/d; cd a/d; echo 1 > file; for n in 2 3; do echo $n > new; mv new file; done");
  EXPECT_EQ(listed(), R"(["/d/file","/d/file"])");
  EXPECT_EQ(listed("a/other"), "[]");
  expect_refusal(trash("restore a/d/file"), 1, "--to");
  expect_refusal(trash("restore a/d/none"), 1, "nothing at or below /d/none");
  expect_refusal(trash("restore a/d/file --to /no/where"), 1, "/no does not exist");
  sh("mv a/d a/e");
  restore(volume("/vol/e/file") + " --to /e/second");
  restore("a/e/file --to a/first");
  EXPECT_EQ(sh("cat b/first b/e/second b/e/file"), "1\n2\n3");

  // One file brings its directories back, and the rest can follow.
  sh("mkdir -p a/t/u; chmod 750 a/t; touch a/t/u/{x,y,z}; rm -r a/t");
  restore("a/t/u/x");
  EXPECT_EQ(sh("stat -c %a b/t; ls b/t/u"), "750\nx");
  write_file("a/t/u/y", "new");
  const Outcome rest = trash("restore a/t");
  EXPECT_EQ(rest.status, 1);
  EXPECT_THAT(rest.out, HasSubstr("/t/u/y: something else has that name"));
  EXPECT_EQ(sh("ls a/t/u; cat a/t/u/y"), "x\ny\nz\nnew");
  EXPECT_EQ(listed(), R"(["/t/u/y"])");
}

TEST_F(Trash, KeepsALinkWhosePlaceALookalikeHasTaken) {
  start_with_trash({1, 1});
  sh("cd a; ln -s v1 link; touch -hd 2001-02-03 link; rm link");
  sh("cd a; ln -s v2 link; touch -hd 2001-02-03 link");
  EXPECT_EQ(trash("restore a/link").status, 1);
  restore("a/link --to a/old");
  EXPECT_EQ(sh("readlink b/old b/link"), "v1\nv2");
}

TEST_F(Trash, AFileWinsOverTheOlderDirectoryOfItsName) {
  start_with_trash({1, 1});
  sh("cd a; mkdir -p top/x; touch top/x/y; rm -r top/x; echo new > top/x; rm -r top");
  restore("a/top");
  EXPECT_EQ(read_file("b/top/x"), "new\n");
}

TEST_F(Trash, APathInABindMountMeansOnlyThatSubdirectory) {
  start_with_trash({1, 1});
  sh("mkdir a/mine bound; touch a/theirs a/mine/file; rm a/theirs a/mine/file");
  sh("mount --bind a/mine bound");
  EXPECT_EQ(trash("empty bound").status, 0);
  sh("umount bound");
  EXPECT_EQ(listed(), R"(["/theirs"])");
}

TEST_F(Trash, ChangesNothingThatProgramsSee) {
  create_volume({1, 1}, "-o trash-time=1h,entry-timeout=60,attribute-timeout=60,delegations=off");
  add_mount("a");
  add_mount("b");
  sh("echo old > a/file; ln a/file a/link; mkdir a/full; touch a/full/x; rm a/link");
  EXPECT_EQ(stat_of("a/file").st_nlink, 1U);
  EXPECT_EQ(errno_of(rmdir("a/full")), ENOTEMPTY);
  EXPECT_EQ(status(".trash.names"), "1");

  // A client that still has the name must not reach the file in the trash.
  std::ignore = stat_of("b/file");
  must(unlink("a/file"));
  EXPECT_TRUE(eventually([] { return errno_from([] { read_file("b/file"); }) == ENOENT; }));
  sh("echo new >> b/file; mv b/file b/newer");
  restore("a/file");
  restore("a/link");
  EXPECT_EQ(sh("cat b/newer b/file; stat -c %h b/link"), "new\nold\n2");

  const Fd open = open_file("a/file", O_RDWR);
  sh("rm a/file a/link");
  EXPECT_THAT(trash("empty a").out, HasSubstr("2 names"));
  EXPECT_EQ(read_at(open, 0, 9), "old\n");
}

TEST_F(Trash, FreesFilesAndObjectsWhenTheirTimeIsUpOrItIsEmptied) {
  start_with_trash({2, 1});
  const std::string bytes = random_bytes(3 * kMiB);
  sh("mkdir a/d");
  for (const char* name : {"a/d/first", "a/second"}) {
    write_file(name, bytes);
    must(unlink(name));
  }
  brick().restart();
  EXPECT_EQ(admin("fsck").status, 0);
  EXPECT_EQ(count_objects(), 4U);
  EXPECT_EQ(trash("empty a/d").status, 0);
  EXPECT_TRUE(eventually([] { return count_objects() == 2; }));
  EXPECT_THAT(trash("list a").out, HasSubstr("3.0 MiB  /second"));

  reshape("remove-brick", brick(1).address() + " --wait");
  restore("a/second");
  EXPECT_EQ(digest(read_file("b/second")), digest(bytes));
  must(unlink("a/second"));
  reshape("set", "trash-time 1s");
  EXPECT_TRUE(eventually([] { return count_objects() == 0 && listed() == "[]"; }));
}

class TrashOnSmallDisks : public Trash, public testing::WithParamInterface<Shape> {};

TEST_P(TrashOnSmallDisks, GivesWayOldestFirstSoThatNoWriteFails) {
  const Shape shape = GetParam();
  // With two groups, it is the one with only objects that fills up.
  for (size_t n = 0; n < shape.groups * shape.copies; ++n)
    add_disk(brick_name(n), {.size = n + 1 < shape.groups ? "100M" : "64M"});
  start_with_trash(shape);
  const std::string bytes = random_bytes(9 * kMiB);
  // Their layouts are chosen now, while both groups have room.
  for (int n = 10; n < 40; ++n)
    write_at(open_file(fmt::format("a/{}", n), O_WRONLY | O_CREAT), 2 * kMiB, "x");
  for (int n = 10; n < 40; ++n) {
    const std::string name = fmt::format("a/{}", n);
    Fd file = open_file(name, O_WRONLY);
    write_all(file, bytes);
    close_file(std::move(file));
    must(unlink(name.c_str()));
  }
  const std::string left = listed();
  EXPECT_THAT(left, testing::AllOf(HasSubstr(R"("/38","/39"])"), testing::Not(HasSubstr("/10"))));
  restore("a/38");
  EXPECT_EQ(digest(read_file("b/38")), digest(bytes));
}

INSTANTIATE_TEST_SUITE_P(Of, TrashOnSmallDisks,
                         testing::Values(Shape{1, 1}, Shape{2, 1}, Shape{1, 2}),
                         [](const auto& shape) {
                           return fmt::format("{}x{}", shape.param.groups, shape.param.copies);
                         });

TEST_F(Trash, DoesNotCountAgainstASubvolumeUntilItIsRestored) {
  start_with_trash({2, 1});
  sh("rdmafs subvolume create a/far --group 1 --size 1MiB --key-file key");
  const std::string bytes = random_bytes(700 * kKiB);
  const std::string used =
      "rdmafs subvolume list a --key-file key --json | jq .subvolumes[0].bytes";
  write_file("a/far/old", bytes);
  must(unlink("a/far/old"));
  write_file("a/far/new", bytes);
  EXPECT_TRUE(eventually([] { return listed() == R"(["/far/old"])"; }));
  EXPECT_EQ(trash("restore a/far/old").status, 1);
  expect_refusal(trash("restore a/far/old --to /out"), 1, "another subvolume");
  must(unlink("a/far/new"));
  EXPECT_EQ(sh(used), "0");
  restore("a/far/old");
  EXPECT_EQ(sh(used), std::to_string(bytes.size()));
}

TEST_F(Trash, TakesTimesAsPeopleWriteThem) {
  start({1, 1});
  for (const auto& [typed, meant] : std::map<std::string, std::string>{
           {"90s", "90s"}, {"'12 Hours'", "12h"}, {"7D", "7d"}, {"120", "2m"}, {"0", "0"}})
    EXPECT_EQ(reshape("set", "trash-time " + typed), "trash-time is " + meant + ".");
  expect_refusal(admin("volume set", "trash-time soon"), 2, "such as 90s");
  expect_refusal(run("rdmafs " + volume() + " a -o trash-time=1h"), 2, "trash-time");
}

}  // namespace
}  // namespace rdmafs::test
