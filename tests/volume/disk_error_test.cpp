// Single system calls of a brick that fail.

#include <future>

#include "tests/support/injection.h"
#include "tests/volume/volume_test.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

using DiskErrors = ReplicaTest;

TEST_F(DiskErrors, AFailedSyncOnOneCopyIsHiddenAndLaterFilesCloseCleanly) {
  start({1, 2});
  for (const bool is_primary : {true, false}) {
    const Fd file = open_file("a/unlucky", O_WRONLY | O_CREAT | O_APPEND);
    write_all(file, "data");
    Brick& failing = is_primary ? primary() : backup();
    {
      const Injection errors(failing.process(), "fsync", "error=EIO",
                             {failing.name() + "/unlucky"});
      EXPECT_EQ(errno_of(fsync(file.get())), 0);
    }
    EXPECT_THAT(failing.log(), testing::ContainsRegex("the disk failed to store /.*/unlucky:"));
    expect_equal_copies();
    for (const char* path : {"a/later", "b/later"}) write_synced(path, "data");
  }
}

TEST_F(DiskErrors, ALossIsReportedAlthoughTheBrickIsKilledWhileItRecordsIt) {
  start({1, 1});
  const Fd file = open_file("a/file", O_WRONLY | O_CREAT | O_APPEND);
  write_all(file, "data");
  std::future<int> syncing;
  {
    // The file's sync fails, and the ledger is left as it was.
    const Injection errors(brick(0).process(), "fsync,pwrite64", "error=EIO:delay_enter=1s",
                           {"brick/file", "brick/.rdmafs/ledger"});
    syncing = std::async(std::launch::async, [&] { return errno_of(fsync(file.get())); });
    EXPECT_TRUE(eventually([&] { return errors.count() >= 2; }));
    brick(0).crash();
  }
  brick(0).start();
  EXPECT_EQ(syncing.get(), EIO);
}

TEST_F(DiskErrors, ACopyDoesNotStartWithoutTheTimeOfItsProgress) {
  start({1, 2});
  write_file("a/file", "data");
  Brick& copy = backup();
  copy.stop();
  // The first call is for the file's size.
  const Outcome started =
      run(fmt::format("ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 "
                      "timeout 20 strace -f -o /dev/null -P $PWD/{}/.rdmafs/progress -e "
                      "inject=%fstat:error=EIO:when=2 {}",
                      copy.name(), copy.command()));
  EXPECT_EQ(started.status, 1);
  EXPECT_THAT(started.err, HasSubstr(".rdmafs/progress: Input/output error"));
  copy.start();
  expect_equal_copies();
  EXPECT_THAT(copy.log(), testing::Not(HasSubstr("changed")));
}

TEST_F(DiskErrors, ADirtyLogThatCannotBeWrittenKeepsWhatItHad) {
  start({1, 2});
  await_empty_dirty_logs();
  Brick& serving = primary();
  Brick& absent = backup();
  absent.stop();
  must(mkdir("a/missed", 0755));
  {
    const std::string records = serving.name() + "/.rdmafs/";
    const Injection errors(serving.process(), "pwrite64", "error=EIO",
                           {records + "journal.0", records + "journal.1", records + "member"});
    EXPECT_EQ(errno_of(mkdir("a/refused", 0755)), EIO);
  }
  absent.start();
  expect_equal_copies();
  EXPECT_TRUE(S_ISDIR(stat_of(absent.name() + "/missed").st_mode));
}

TEST_F(DiskErrors, AnAppendThatFailsHalfWayIsNotRunAgainAfterTheHeal) {
  start({1, 3});
  const Fd log = open_file("a/log", O_WRONLY | O_CREAT | O_APPEND);
  Brick& serving = primary();
  {
    const Injection slow_heal(backup(0).process(), "syncfs", "delay_enter=3s");
    const Injection other_slow_heal(backup(1).process(), "syncfs", "delay_enter=3s");
    // The brick lists the attributes for its reply, once the bytes are written.
    const Injection error(serving.process(), "flistxattr", "error=ENOMEM:when=1",
                          {serving.name() + "/log"});
    EXPECT_EQ(errno_of(write(log.get(), "once", 4)), ENOMEM);
  }
  expect_equal_copies();
  EXPECT_EQ(read_file("b/log"), "once");
}

TEST_F(DiskErrors, AnAppendThatThePrimarysDiskFailsHalfWayRunsOnceOnTheMirror) {
  start({1, 2});
  const Fd log = open_file("a/log", O_WRONLY | O_CREAT | O_APPEND);
  Brick& failing = primary();
  {
    const Injection error(failing.process(), "flistxattr", "error=EIO:when=1",
                          {failing.name() + "/log"});
    write_all(log, "once");
  }
  expect_equal_copies();
  EXPECT_NE(&primary(), &failing);
  EXPECT_EQ(read_file("b/log"), "once");
}

TEST_F(DiskErrors, NoLookupShowsAFailedRenameWhileTheMirrorThatLacksItCouldTakeOver) {
  start({1, 2});
  write_synced("a/old", "data");
  const std::string renamed = primary().name() + "/new";
  // The brick lists the attributes for its reply, once the name has changed.
  std::optional<Injection> error(std::in_place, primary().process(), "listxattr,flistxattr",
                                 "error=ENOMEM:when=1");
  etcd().stop();
  auto renaming = std::async(std::launch::async, [] { return rename("a/old", "a/new"); });
  EXPECT_TRUE(eventually([&] { return access(renamed.c_str(), F_OK) == 0; }) &&
              eventually([&] { return error->has_struck(); }));
  error.reset();
  auto looking = std::async(std::launch::async, [] { return access("b/new", F_OK); });
  EXPECT_EQ(looking.wait_for(kAWhile), std::future_status::timeout);
  etcd().start();
  EXPECT_EQ(renaming.get(), -1);
  EXPECT_EQ(looking.get(), 0);
}

TEST_F(DiskErrors, AnObjectsVersionThatAFailedWriteHasRaisedReachesTheMirror) {
  start({2, 2});
  write_synced("a/file", random_bytes(4 * kMiB));
  Brick& serving = primary(1);
  {
    const Injection error(serving.process(), "flistxattr", "error=ENOMEM:when=1",
                          {object_of("a/file", serving)});
    EXPECT_NE(run("dd if=/dev/zero of=a/file bs=1M seek=1 count=2 conv=notrunc,fsync").status, 0);
  }
  sh("dd if=/dev/zero of=a/file bs=1M count=4 conv=notrunc,fsync");
  expect_equal_copies();
  serving.crash();
  EXPECT_EQ(digest(read_file("b/file")), digest(std::string(4 * kMiB, '\0')));
}

TEST_F(DiskErrors, AFileIsNotMadeWhileTheIndexCanBeNeitherWrittenNorDropped) {
  start({1, 1});
  {
    const Injection errors(brick(0).process(), "pwrite64,writev,unlink", "error=EIO",
                           {"brick/.rdmafs/index"});
    EXPECT_EQ(errno_of(mkdir("a/refused", 0755)), EIO);
  }
  must(mkdir("a/made", 0755));
  brick(0).crash();
  brick(0).start();
  EXPECT_THAT(brick(0).log(), HasSubstr("rebuilding the index"));
  EXPECT_THAT(list_names("b"), testing::ElementsAre("made"));
}

TEST_F(DiskErrors, ARestartFinishesAFileThatCouldBeNeitherLabelledNorRemoved) {
  start({1, 1});
  {
    const Injection errors(brick(0).process(), "setxattr,fsetxattr,unlinkat", "error=ENOMEM");
    EXPECT_EQ(errno_of(mkdir("a/debris", 0755)), ENOMEM);
  }
  brick(0).crash();
  brick(0).start();
  EXPECT_EQ(run("getfattr -n trusted.rdmafs.id brick/debris").status, 0);
}

TEST_F(DiskErrors, WhatAFailedCreationHasLeftIsNotTakenForAChangeFromOutside) {
  start({1, 2});
  Brick& serving = primary();
  backup().stop();
  must(mkdir("a/earlier", 0755));
  {
    const Injection errors(serving.process(), "setxattr,fsetxattr,unlinkat", "error=ENOMEM");
    for (const char* name : {"a/first", "a/second"}) EXPECT_EQ(errno_of(mkdir(name, 0755)), ENOMEM);
  }
  serving.crash();
  sh("sleep 0.1; touch " + serving.name() + "/first");  // Later than any record of progress.
  serving.start();
  EXPECT_THAT(serving.log(), testing::Not(HasSubstr("was changed while")));
}

TEST_F(DiskErrors, AnOpenFileIsNotUnlinkedUnlessItCanOutlastARestart) {
  start({1, 1});
  write_synced("a/file", "data");
  const Fd file = open_file("b/file", O_RDONLY);
  const Injection error(brick(0).process(), "linkat", "error=ENOMEM");
  EXPECT_EQ(errno_of(unlink("a/file")), ENOMEM);
}

TEST_F(DiskErrors, AFailedUnlinkOfAnOpenFileLeavesNoSecondLink) {
  start({1, 1});
  write_synced("a/file", "data");
  const Fd file = open_file("b/file", O_RDONLY);
  {
    const Injection errors(brick(0).process(), "unlinkat", "error=ENOMEM");
    EXPECT_EQ(errno_of(unlink("a/file")), ENOMEM);
  }
  EXPECT_TRUE(eventually([] { return list_names("brick/.rdmafs/orphans").empty(); }));
}

TEST_F(DiskErrors, AWriteToABadSectorOfThePrimaryIsLeftToTheMirror) {
  start({1, 2});
  write_synced("a/file", "old data");
  Brick& failing = primary();
  Brick& mirror = backup();
  {
    const Injection errors(failing.process(), "pwrite64,pread64", "error=EIO",
                           {failing.name() + "/file"});
    const Fd file = open_file("a/file", O_WRONLY);
    write_at(file, 0, "new");
    EXPECT_EQ(errno_of(fsync(file.get())), 0);
    EXPECT_EQ(read_file(mirror.name() + "/file"), "new data");
  }
  expect_equal_copies();
  EXPECT_EQ(read_file("b/file"), "new data");
}

TEST_F(DiskErrors, AnOwnerThatAFailedChangeHasSetReachesTheMirror) {
  start({1, 2});
  Brick& serving = primary();
  const Fd file = open_file("a/file", O_WRONLY | O_CREAT);
  {
    const Injection error(serving.process(), "fchmod", "error=ENOMEM");
    // For a new file, these two mostly travel as one change.
    must(fchown(file.get(), 5, 6));
    EXPECT_TRUE(fchmod(file.get(), 0400) != 0 || fsync(file.get()) != 0);
  }
  expect_equal_copies();
}

TEST_F(DiskErrors, ANewMirrorJoinsOnceItsDiskWorksAgain) {
  start({1, 2});
  Brick& old = backup();
  old.stop();
  Brick& fresh = add_brick("fresh", "");
  {
    const Injection errors(fresh.process(), "fdatasync", "error=EIO");
    EXPECT_EQ(admin("volume replace-brick", old.address() + " " + fresh.address()).status, 0);
    await_trouble("Input/output error");
  }
  expect_equal_copies();
}

TEST_F(DiskErrors, ACopyThatCannotReadItsProgressDoesNotForgetIt) {
  start({1, 2});
  write_synced("a/file", "data");
  Brick& mirror = backup();
  mirror.stop();
  const std::string record = mirror.name() + "/.rdmafs/progress";
  const std::string before = read_file(record);
  write_file("failing.log", "");
  // LeakSanitizer cannot work under a tracer.
  const Process failing(
      fmt::format("ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 exec strace -fo calls -P {} "
                  "-e trace=pread64 -e inject=pread64:error=EIO {}",
                  record, mirror.command()),
      "failing.log", "failing.log");
  EXPECT_TRUE(eventually([] {
    return read_file("failing.log").find(".rdmafs/progress: Input/output") != std::string::npos;
  }));
  EXPECT_EQ(read_file(record), before);
}

TEST_F(DiskErrors, ABackupFindsAWriteBackErrorThatNoClientAsksAbout) {
  start({1, 2});
  Brick& failing = backup();
  {
    const Injection errors(failing.process(), "syncfs", "error=EIO");
    write_file("a/file", "never synced");
    ASSERT_TRUE(
        eventually([&] { return failing.log().find("failed to store data") != std::string::npos; },
                   2 * kPatience));
  }
  EXPECT_TRUE(eventually(
      [&] { return primary().log().find("its disk has lost writes") != std::string::npos; }));
  expect_equal_copies();
}

}  // namespace
}  // namespace rdmafs::test
