// What delegations save, and that they hide no change.

#include <fmt/core.h>
#include <sys/xattr.h>

#include <csignal>
#include <thread>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Delegations : public TwoMounts {
 protected:
  /// Runs a job, and again after the kernel's timeouts and the period have run out. Some hosts
  /// evict idle pages even with memory to spare, so a run that only reads gets two more tries.
  void expect_no_request_to_repeat(const std::string& job) {
    const auto all_but_reads = [&] {
      return b().status(
          "[.rpcs - (.requests.read.count // 0), "
          "(.requests | del(.read) | map_values(.count))]");
    };
    const std::string first = sh(job);
    for (int run = 0; run < 3; ++run) {
      std::this_thread::sleep_for(Milliseconds(sized(2500, 2500, 60'000)));
      const std::string others = all_but_reads();
      const size_t before = b().rpcs();
      EXPECT_EQ(sh(job), first);
      if (b().rpcs() == before) return;
      ASSERT_EQ(all_but_reads(), others);
    }
    ADD_FAILURE() << "every run read the contents again";
  }

  /// Returns once b answers for the directory and its files by itself.
  void delegate(const std::string& directory) {
    const std::string job = fmt::format("ls -l b/{0}; cat b/{0}/*; test ! -e b/{0}/new", directory);
    const auto requests = [&] { return b().status("[.requests | del(.release)[].count] | add"); };
    ASSERT_TRUE(eventually([&] {
      const std::string before = requests();
      sh(job);
      return requests() == before;
    }));
  }

  void make_delegated(const std::string& directory) {
    must(mkdir(("a/" + directory).c_str(), 0755));
    write_file("a/" + directory + "/file", "old");
    delegate(directory);
  }
};

TEST_F(Delegations, ASecondPythonStartSendsNoRequest) {
  sh("library=lib/$(basename $(readlink -f /usr/bin/python3)); mkdir -p a/$library; cd "
     "/usr/$library"
     "; cp -rLp *.py collections encodings importlib json re lib-dynload $OLDPWD/a/$library");
  expect_no_request_to_repeat(
      "PYTHONHOME=$PWD/b /usr/bin/python3 -sB -c 'import argparse, json; "
      "assert \"/b/lib/\" in json.__file__'");
}

// With optional locks, each status would make and remove a file.
TEST_F(Delegations, ASecondGitStatusSendsNoRequest) {
  sh("git init -q a/tree; cd a/tree; mkdir d{1..5}; for f in d{1..5}/{1..20}; do echo $f >$f; done;"
     "git add .; git -c user.name=a -c user.email=a@example.org commit -qm all; echo new >d1/1");
  expect_no_request_to_repeat("git --no-optional-locks -C b/tree status -s | grep -x ' M d1/1'");
}

TEST_F(Delegations, ASecondEpochSendsNoRequestAlsoThroughLinksAndAttributes) {
  sh("mkdir a/{set,links}; for n in {1..40}; do head -c $((n * 5000)) /dev/urandom >a/set/$n; done;"
     "ln a/set/1? a/links; ln -s ../set/2 a/links/symbolic");
  must(setxattr("a/set/1", "user.label", "cat", 3, 0));
  expect_no_request_to_repeat("cat b/{set,links}/* | cksum; getfattr -d b/set/1; ls -lR b/set");
  EXPECT_EQ(b().status(".delegations"), chosen_shape().is_in_subvolume ? "45" : "44");
}

TEST_F(Delegations, AClosedWriteAndANewNameAreSeenAtOnce) {
  for (size_t round = 0; round < sized(3, 12, 500); ++round) {
    const std::string directory = fmt::format("top/{}", round);
    sh("mkdir -p a/top");
    if (round % 2 == 0) sh("rm -rf a/top; mkdir a/top");  // It would soon count as shared.
    must(mkdir(("a/" + directory).c_str(), 0755));
    write_file("a/" + directory + "/file", "old");
    sh(fmt::format("cd b/{}; ls -l; cat file; test ! -e new", directory));

    const size_t recalls = std::stoul(b().status(".recalls"));
    write_file("a/" + directory + "/file", "newer");
    EXPECT_EQ(stat_of("b/" + directory + "/file").st_size, 5);
    EXPECT_EQ(read_file("b/" + directory + "/file"), "newer");
    write_file("a/" + directory + "/new", "");
    EXPECT_TRUE(exists("b/" + directory + "/new"));
    EXPECT_THAT(list_names("b/" + directory), ElementsAre("file", "new"));
    EXPECT_GE(std::stoul(b().status(".recalls")), recalls + 2);
  }
}

TEST_F(Delegations, AFrozenHolderDelaysAWriterBrieflyAndThenReadsNothingStale) {
  make_delegated("d");
  const Fd directory = open_file("b/d", O_DIRECTORY);
  b().process().freeze();
  const Outcome written = run("echo new >a/d/file; touch a/d/new");
  b().process().signal(SIGCONT);
  EXPECT_EQ(written.status, 0);
  if (!in_lab()) {
    EXPECT_LT(written.took, 5s);
  }
  EXPECT_EQ(errno_of(faccessat(directory.get(), "new", F_OK, 0)), 0);
  EXPECT_EQ(read_file("b/d/file"), "new\n");
}

TEST_F(Delegations, AFileThatWasOpenedUnaskedOutlivesItsName) {
  const std::vector<std::string> removals{"rm a/{0}/file", "rm b/{0}/file",
                                          "touch a/{0}/new; mv a/{0}/new a/{0}/file",
                                          "touch b/{0}/new; mv b/{0}/new b/{0}/file", "frozen"};
  for (size_t n = 0; n < removals.size(); ++n)
    sh(fmt::format("mkdir a/{0}; echo old >a/{0}/file", n));
  for (size_t n = 0; n < removals.size(); ++n) {
    SCOPED_TRACE(removals[n]);
    delegate(std::to_string(n));
    const std::string opens = b().status(".requests.open.count");
    const Fd file = open_file(fmt::format("b/{}/file", n), O_RDONLY | O_DIRECT);
    EXPECT_EQ(b().status(".requests.open.count"), opens);
    if (removals[n] == "frozen") {
      b().process().freeze();
      must(unlink(fmt::format("a/{}/file", n).c_str()));
      b().process().signal(SIGCONT);
    } else {
      sh(fmt::format(fmt::runtime(removals[n]), n));
    }
    EXPECT_EQ(read_at(file, 0, 4096), "old\n");
  }
  EXPECT_TRUE(eventually([] { return list_names("brick/.rdmafs/orphans").empty(); }));
}

TEST_F(Delegations, AListingFromMemoryHasTheOrderThatOtherClientsSee) {
  make_files("a/d", 50);
  delegate("d");
  sh("touch b/d/{x,y,z}; rm b/d/7; ls -U b/d");
  EXPECT_EQ(sh("ls -U b/d"), sh("ls -U a/d"));
}

TEST_F(Delegations, AFileThatKeepsChangingIsNoLongerRecalled) {
  make_delegated("d");
  const size_t before = std::stoul(b().status(".recalls"));
  for (int round = 0; round < 20; ++round) {
    write_file("a/d/file", std::to_string(round));
    ASSERT_EQ(read_file("b/d/file"), std::to_string(round));
  }
  EXPECT_LE(std::stoul(b().status(".recalls")) - before, 6U);
}

TEST_F(Delegations, AMountWithoutThemAsksEachTime) {
  write_file("a/file", "text");
  const Mount& plain = add_mount("c", "delegations=off");
  sh("cat c/file c/file c/file");
  EXPECT_EQ(plain.status("[.delegations, .requests.open.count] | @csv"), "0,3");
}

class DelegationsOfOneBrick : public Delegations {};

TEST_F(DelegationsOfOneBrick, AChangeInItsDirectoryRecallsThem) {
  const std::vector<std::pair<std::string, std::string>> changes{
      {"echo new >file", "grep -x new file"},
      {"touch new", "test -e new"},
      {"rm file", "test ! -e file"},
      {"chmod 600 file", "test $(stat -c %a file) = 600"},
      {"ln file ../../link; echo new >>../../link", "grep -x oldnew file"}};
  for (size_t n = 0; n < changes.size(); ++n)
    sh(fmt::format("mkdir a/{0}; printf old >a/{0}/file", n));
  for (size_t n = 0; n < changes.size(); ++n) {
    delegate(std::to_string(n));
    sh(fmt::format("cd brick/{}; {}", n, changes[n].first));
    EXPECT_TRUE(eventually([&] {
      return run(fmt::format("cd b/{}; {}", n, changes[n].second)).status == 0;
    })) << changes[n].first;
  }
}

TEST_F(DelegationsOfOneBrick, ARestartWaitsForAHolderThatHasNotHeardOfIt) {
  make_delegated("d");
  b().process().freeze();
  brick().restart();
  write_file("a/d/file", "new");
  b().process().signal(SIGCONT);
  EXPECT_EQ(read_file("b/d/file"), "new");
}

TEST_F(DelegationsOfOneBrick, NoneAreGrantedIfItCannotWatchItsDirectory) {
  brick().stop();
  brick().runner =
      "env ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 "
      "strace -D -f -o /dev/null --seccomp-bpf -e trace=fanotify_mark "
      "-e inject=fanotify_mark:error=EXDEV ";
  brick().start();
  write_file("a/file", "text");
  EXPECT_EQ(read_file("b/file"), "text");
  EXPECT_EQ(b().status(".delegations"), "0");
  EXPECT_THAT(brick().log(), HasSubstr("granting no delegations"));
}

}  // namespace
}  // namespace rdmafs::test
