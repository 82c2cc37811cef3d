#include "fs/options/mount_words.h"

#include <sys/mount.h>

#include <algorithm>
#include <array>

#include "fs/options/option_table.h"

namespace rdmafs::fs {
namespace {

/// Older C libraries lack MS_NOSYMFOLLOW.
constexpr unsigned long kNoSymfollow = 256;
constexpr unsigned long kAnyAtime = MS_NOATIME | MS_RELATIME | MS_STRICTATIME;

constexpr auto kMountFlags = std::to_array<MountFlag>({
    {"ro", MS_RDONLY},
    {"rw", 0, MS_RDONLY},
    {"nosuid", MS_NOSUID},
    {"suid", 0, MS_NOSUID},
    {"nodev", MS_NODEV},
    {"dev", 0, MS_NODEV},
    {"noexec", MS_NOEXEC},
    {"exec", 0, MS_NOEXEC},
    {"sync", MS_SYNCHRONOUS},
    {"async", 0, MS_SYNCHRONOUS},
    {"dirsync", MS_DIRSYNC},
    {"noatime", MS_NOATIME, kAnyAtime},
    {"atime", 0, MS_NOATIME},
    {"relatime", MS_RELATIME, kAnyAtime},
    {"norelatime", 0, MS_RELATIME},
    {"strictatime", MS_STRICTATIME, kAnyAtime},
    {"nostrictatime", 0, MS_STRICTATIME},
    {"nodiratime", MS_NODIRATIME},
    {"diratime", 0, MS_NODIRATIME},
    {"lazytime", MS_LAZYTIME},
    {"nolazytime", 0, MS_LAZYTIME},
    {"nosymfollow", kNoSymfollow},
    {"symfollow", 0, kNoSymfollow},
    {"allow_other"},
});

constexpr auto kIgnoredWords = std::to_array<std::string_view>(
    {"defaults", "auto",     "noauto",     "user",       "nouser",      "users",
     "nousers",  "owner",    "noowner",    "group",      "nogroup",     "nofail",
     "comment",  "iversion", "noiversion", "silent",     "loud",        "mand",
     "nomand",   "helper",   "uhelper",    "shared",     "rshared",     "private",
     "rprivate", "slave",    "rslave",     "unbindable", "runbindable", "default_permissions",
     "user_id",  "group_id", "max_read",   "blksize",    "seclabel",    "subtype",
     "acl",      "xattr",    "user_xattr"});

struct ForeignOption {
  /// Several, with spaces around each.
  std::string_view names;
  /// Likewise. Empty for any value, or none.
  std::string_view values;
  /// Our options, in which {0} is its value.
  std::string_view means;
  /// If this is set, it is refused.
  std::string_view instead;
};

/// The first that fits counts.
constexpr auto kForeignOptions = std::to_array<ForeignOption>({
    {" hard intr nointr ac cto nocto lock fg sharecache nosharecache resvport noresvport rdirplus "
     "nordirplus rsize wsize timeo retrans nofsc use-readdirp fopen-keep-cache "},
    {" direct-io-mode ", " disable off no auto "},
    {" direct-io-mode direct-io ", "", "", "open files with O_DIRECT to bypass the cache"},
    {" local-lock ", " none "},
    {" nolock local-lock ", "", "", "locks always hold across clients, so leave it out"},
    {" actimeo ", "", "attribute-timeout={0},entry-timeout={0}"},
    {" noac ", "", "attribute-timeout=0,entry-timeout=0"},
    {" acregmin acregmax acdirmin acdirmax ", "", "", "use actimeo, which is for all files"},
    {" lookupcache ", " none ", "entry-timeout=0,negative-timeout=0"},
    {" lookupcache ", " pos positive ", "negative-timeout=0"},
    {" lookupcache ", " all "},
    {" proto ", " rdma rdma6 ", "transport=rdma"},
    {" proto ", " tcp tcp6 ", "transport=tcp"},
    {" rdma ", "", "transport=rdma"},
    {" tcp ", "", "transport=tcp"},
    {" proto udp lookupcache ", "", "", "leave it out, or use transport=rdma or transport=tcp"},
    {" soft softerr softreval ", "", "",
     "calls always wait for a brick, and a signal ends them, so leave it out"},
    {" bg retry fetch-attempts volfile-max-fetch-attempts ", "", "",
     "use _netdev, with which a mount waits for the bricks"},
    {" port server-port volfile-server-port volfile-server volfile-id ", "", "",
     "write it in the address, as HOST:PORT:/NAME"},
    {" sec xprtsec ", "", "", "use key-file and encryption"},
    {" uid gid ", "", "", "files keep their owners, so leave it out"},
    {" allow-root ", "", "", "use allow_other"},
    {" read-only ", "", "", "use ro"},
    {" auto-unmount ", "", "", "a mount stays until it is unmounted, so leave it out"},
    {" vers nfsvers minorversion nconnect mountport mountproto mountvers addr clientaddr namlen "
     "fsc "
     "noacl selinux enable-ino32 lru-limit invalidate-limit reader-thread-count background-qlen "
     "congestion-threshold resolve-gids gid-timeout kernel-writeback-cache xlator-option ",
     "", "", "rdmafs has nothing like it, so leave it out"},
});

bool lists(std::string_view words, std::string_view word) {
  return word.find(' ') == word.npos && words.find(fmt::format(" {} ", folded(word))) != words.npos;
}

}  // namespace

std::span<const MountFlag> mount_flags() { return kMountFlags; }

const MountFlag* find_mount_flag(std::string_view name) {
  const auto* flag = std::ranges::find(kMountFlags, folded(name),
                                       [](const MountFlag& one) { return folded(one.name); });
  return flag == kMountFlags.end() ? nullptr : flag;
}

bool is_context_option(std::string_view name) {
  return lists(" context fscontext defcontext rootcontext ", name);
}

std::span<const std::string_view> ignored_mount_words() { return kIgnoredWords; }

std::optional<Result<std::string>> translate_foreign(std::string_view name,
                                                     const std::optional<std::string>& value) {
  for (const ForeignOption& option : kForeignOptions) {
    if (!lists(option.names, name)) continue;
    if (!option.values.empty() && !lists(option.values, value.value_or(""))) continue;
    if (option.instead.empty()) return fmt::format(fmt::runtime(option.means), value.value_or(""));
    return Result<std::string>(
        fail(EINVAL, "option {} is another filesystem's; {}", printable(name), option.instead));
  }
  return std::nullopt;
}

}  // namespace rdmafs::fs
