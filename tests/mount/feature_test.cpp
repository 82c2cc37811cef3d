// What NFS servers, container runtimes and chattr ask of a filesystem.

#include <dirent.h>

#include <cstdio>

#include "tests/support/cluster.h"

namespace rdmafs::test {
namespace {

using testing::HasSubstr;

class Features : public TwoMounts {
 protected:
  /// A file_handle and its bytes.
  static std::vector<uint32_t> handle_of(const std::string& path) {
    std::vector<uint32_t> handle(2 + MAX_HANDLE_SZ / 4);
    handle[0] = MAX_HANDLE_SZ;
    int mount = 0;
    must(name_to_handle_at(AT_FDCWD, path.c_str(), reinterpret_cast<file_handle*>(handle.data()),
                           &mount, 0));
    return handle;
  }
  static Fd open_handle(const std::string& mount, std::vector<uint32_t> handle) {
    return Fd(must(open_by_handle_at(open_file(mount, O_RDONLY).get(),
                                     reinterpret_cast<file_handle*>(handle.data()), O_RDONLY)));
  }
  void expect_clean_fsck() { EXPECT_THAT(sh(admin_command("fsck")), HasSubstr(" 0 left")); }
};

// The second mount has never heard of the files, as after the kernel has dropped them.
TEST_F(Features, AFileHandleWorksOnAMountThatDoesNotKnowItsFile) {
  sh("mkdir -p a/x/y/z; echo data > a/x/y/file; touch a/gone");
  const auto gone = handle_of("a/gone");
  must(unlink("a/gone"));
  EXPECT_EQ(read_at(open_handle("b", handle_of("a/x/y/file")), 0, 9), "data\n");
  const Fd directory = open_handle("b", handle_of("a/x/y/z"));
  EXPECT_THAT(sh(fmt::format("readlink /proc/{}/fd/{}", getpid(), directory.get())),
              testing::EndsWith("/b/x/y/z"));
  EXPECT_TRUE(eventually([&] { return errno_from([&] { open_handle("b", gone); }) == ESTALE; }));
  for (const uint32_t high : {0x80000000U, 0x7f0000U, 0x7fff0000U}) {
    auto forged = gone;
    forged[2] = high;
    EXPECT_EQ(errno_from([&] { open_handle("b", forged); }), ESTALE);
  }
}

// As the NFS server does it: each part through a descriptor of its own.
TEST_F(Features, AListingGoesOnInANewDescriptorAfterNamesWereRemoved) {
  make_files("a/d", 500);
  const auto read_part = [](off_t& position) {
    const Fd directory = open_file("a/d", O_RDONLY);
    must(lseek(directory.get(), position, SEEK_SET));
    alignas(dirent64) std::array<char, 1024> bytes{};
    const ssize_t size = must(getdents64(directory.get(), bytes.data(), bytes.size()));
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(bytes.data() + at);
      if (entry->d_name[0] != '.') must(unlinkat(directory.get(), entry->d_name, 0));
      position = entry->d_off;
      at += entry->d_reclen;
    }
    return size > 0;
  };
  for (off_t position = 0; read_part(position);) list_names("a/d");
  EXPECT_EQ(list_names("a/d"), std::vector<std::string>());
}

TEST_F(Features, AnUnnamedFileShowsNowhereUntilItIsLinked) {
  sh("mkdir a/d; chgrp 7 a/d; chmod g+s a/d");
  const auto before = stat_of("a/d").st_mtim.tv_nsec;
  const std::string bytes = random_bytes(3 * kMiB);
  const Fd file = open_file("a/d", O_TMPFILE | O_RDWR, 0640);
  write_all(open_file("a/d", O_TMPFILE | O_WRONLY), bytes);
  write_all(file, bytes);
  must(fsync(file.get()));
  EXPECT_EQ(stat_of(file).st_nlink, 0U);
  EXPECT_EQ(list_names("b/d"), std::vector<std::string>());
  EXPECT_EQ(stat_of("b/d").st_mtim.tv_nsec, before);

  brick().restart();
  must(fsync(file.get()));
  a().restart();
  const std::string self = fmt::format("/proc/self/fd/{}", file.get());
  must(linkat(AT_FDCWD, self.c_str(), AT_FDCWD, "a/d/named", AT_SYMLINK_FOLLOW));
  EXPECT_EQ(digest(read_file("b/d/named")), digest(bytes));
  EXPECT_EQ(sh("stat -c '%a %g %h' b/d/named"), "640 7 1");
  EXPECT_TRUE(eventually([] { return sh("find brick*/.rdmafs/orphans -type f").empty(); }));
  await_healing();
  expect_clean_fsck();
}

TEST_F(Features, AnOverlayCanHaveItsUpperLayerHere) {
  sh("mkdir -p lower/d a/upper a/work merged; echo 1 > lower/moved; echo 2 > lower/d/kept; touch "
     "lower/removed");
  const std::string mounting =
      "mount -t overlay -o lowerdir=lower,upperdir=a/upper,workdir=a/work overlay merged";
  sh(mounting +
     "; trap 'umount merged' EXIT; cd merged; mv moved d/new; rm removed; echo 3 >> d/kept; cd ..");
  EXPECT_EQ(sh("stat -c '%F %t:%T' b/upper/moved"), "character special file 0:0");
  EXPECT_EQ(sh(mounting + "; trap 'umount merged' EXIT; ls merged; cat merged/d/{new,kept}"),
            "d\n1\n2\n3");

  sh("echo new > a/from; echo old > a/to");
  must(renameat2(AT_FDCWD, "a/from", AT_FDCWD, "a/to", RENAME_WHITEOUT));
  EXPECT_TRUE(S_ISCHR(stat_of("a/from").st_mode));
  EXPECT_EQ(read_file("b/to"), "new\n");
  expect_clean_fsck();
}

TEST_F(Features, ImmutableAndAppendOnlyHoldOnEveryClient) {
  sh("cd a; mkdir fixed growing; touch fixed/x growing/x other; head -c 3000000 /dev/zero | tee "
     "log > stone; "
     "chattr +i stone fixed; chattr +a log growing");
  brick().restart();
  EXPECT_EQ(sh("cd b; lsattr -dl stone log other | xargs"),
            "stone Immutable log Append_Only other ---");
  for (const char* command :
       {"echo >> stone", "chmod 600 stone", "touch stone", "rm stone", "mv stone x",
        "mv other stone", "ln stone x", "setfattr -n user.a stone", "touch fixed/y", "rm fixed/x",
        "echo > log", "dd of=log conv=notrunc </dev/null", "truncate -s 1 log", "rm log",
        "chown 7 log", "rm growing/x", "mv growing/x y", "setpriv --reuid 7 chattr -i stone"}) {
    EXPECT_THAT(run(fmt::format("cd b; {}", command)).err, HasSubstr("not permitted")) << command;
  }
  sh("cd b; echo more >> log; touch growing/y; echo inside > fixed/x; cmp -n 3000000 stone "
     "/dev/zero");
  EXPECT_NE(run("chattr +d b/other").status, 0);
  await_healing();
  expect_clean_fsck();
  sh("cd b; chattr -ia stone log fixed growing; cd ../a; rm -r stone log fixed growing");
}

// ---- In the lab, whose kernel has an NFS server

using Export = ClusterTest;

TEST_F(Export, AnNfsClientKeepsItsOpenFileAcrossDroppedCaches) {
  create_volume();
  add_mount("a");
  add_mount("b");
  sh("mkdir -p a/deep/er nfs; echo first > a/deep/er/file; modprobe -a nfsd nfsv4");
  mount_local("-t nfsd nfsd", "/proc/fs/nfsd");
  mount_local("-t tmpfs tmpfs", "/var/lib/nfs");
  sh("mkdir /var/lib/nfs/v4recovery; touch /var/lib/nfs/etab; "
     "exportfs -o rw,fsid=0,no_subtree_check,no_root_squash,insecure 127.0.0.1:$PWD/a");
  const Process mountd("exec rpc.mountd -F -N 2 -N 3", "mountd.log", "mountd.log");
  sh("rpc.nfsd -N 3 --grace-time 10 --lease-time 10 2; mount -t nfs4 -o vers=4.2 127.0.0.1:/ nfs");
  {
    const Fd file = open_file("nfs/deep/er/file", O_RDWR | O_DIRECT);
    const Fd directory = open_file("nfs/deep/er", O_RDONLY);
    sh("mv b/deep b/moved; exportfs -f; sync; echo 3 > /proc/sys/vm/drop_caches");
    EXPECT_EQ(read_at(file, 0, 99), "first\n");
    write_at(file, 6, "second\n");
    sh("exportfs -f; echo 3 > /proc/sys/vm/drop_caches");
    close_file(Fd(must(openat(directory.get(), "new", O_CREAT | O_WRONLY, 0644))));
  }
  EXPECT_EQ(read_file("b/moved/er/file"), "first\nsecond\n");
  EXPECT_TRUE(exists("b/moved/er/new"));
  make_files("b/many", 3000);
  sh("find nfs/many -type f -exec rm {} +; touch b/many/last");
  EXPECT_EQ(list_names("b/many"), std::vector<std::string>{"last"});
  sh("umount nfs; rpc.nfsd 0; exportfs -ua; exportfs -f");
}

}  // namespace
}  // namespace rdmafs::test
