#include "fs/options/options.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "fs/options/option_table.h"
#include "fs/options/volume_address.h"

namespace rdmafs::fs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Pairs of what was typed and what should come of it.
using Cases = std::initializer_list<std::pair<std::string_view, std::string_view>>;

std::vector<Setting> settings(std::string_view text, Program program = Program::kMount) {
  return parse_settings(text, program).value();
}

/// The canonical spelling, or the error.
std::string reading(std::string_view text, Program program = Program::kMount) {
  const auto parsed = parse_settings(text, program);
  if (!parsed) return "error: " + parsed.error().message;
  std::string spelling;
  for (const auto& [name, value] : *parsed) {
    spelling += fmt::format("{}{}={}", spelling.empty() ? "" : " ", name, value);
  }
  return spelling;
}

std::string volume_reading(std::string_view text) {
  const auto volume = VolumeAddress::parse(text);
  if (!volume) return "error: " + volume.error().message;
  std::string parts = volume->brick.text() + " " + volume->name;
  for (const std::string& name : volume->subdirectory) parts += " " + name;
  for (const Address& other : volume->other_bricks) parts += " or " + other.text();
  return parts;
}

TEST(Options, EverySpellingGivesTheCanonicalOne) {
  for (const auto& [typed, canonical] : Cases{
           {"", ""},
           {"transport=tcp", "transport=tcp"},
           {"transport=tcp,rdma", "transport=rdma"},
           {"transport=RDMA, TCP,ro", "transport=rdma ro="},
           {"config.transport=tcp,rdma", "transport=rdma"},
           {"transport.rdma.work-request-send-count=512", "rdma.send-count=512"},
           {"transport.rdma.work_request_recv_count=4", "rdma.recv-count=4"},
           {"RDMA.CQ_Size=524288", "rdma.cq-size=524288"},
           {"rdma.tos=0x68", "rdma.tos=104"},
           {"fallback=YES,fallback=true,fallback=1", "fallback=on fallback=on fallback=on"},
           {"fallback=No,fallback=false,fallback=0", "fallback=off fallback=off fallback=off"},
           {"rdma.buffer-size=128k", "rdma.buffer-size=128KiB"},
           {"rdma.buffer-size=1MB", "rdma.buffer-size=1MiB"},
           {"rdma.buffer-size=5000", "rdma.buffer-size=5000"},
           {"rdma.bulk-size=1.5 MiB", "rdma.bulk-size=1536KiB"},
           {"entry-timeout=0.5,entry-timeout=2s", "entry-timeout=0.5 entry-timeout=2"},
           {"negative_timeout=250ms", "negative-timeout=0.25"},
           {"entry-timeout=1h", "entry-timeout=3600"},
           {"hard,tcp,actimeo=3", "transport=tcp attribute-timeout=3 entry-timeout=3"},
           {"log-level=WARNING", "log-level=warning"},
           {"key-file=/Keys/a_b=c", "key-file=/Keys/a_b=c"},
           {"\xEF\xBB\xBF transport = tcp ,,\r\nfallback=off\r\n", "transport=tcp fallback=off"},
           {"defaults,_netdev,nofail,acl,relatime,x-systemd.automount,X-a=b,user=ann",
            "_netdev= relatime="},
       }) {
    EXPECT_EQ(reading(typed), canonical) << typed;
  }
}

TEST(Options, AnErrorNamesTheCauseAndTheRemedy) {
  for (const auto& [typed, message] : Cases{
           {"trasnport=tcp", "unknown option 'trasnport'; did you mean transport?"},
           {"cq-size=9", "did you mean rdma.cq-size?"},
           {"transport.rdma.work-request-sendcount=9", "did you mean rdma.send-count?"},
           {"noatim", "did you mean noatime?"},
           {"=1", "unknown option ''"},
           {"ro,udp", "option udp is another filesystem's"},
           {"transport=udp", "transport cannot be 'udp'; give rdma or tcp"},
           {"transport", "transport needs a value"},
           {"key-file=", "key-file needs a value"},
           {"rdma.send-count=3", "give 4 to 1048576"},
           {"rdma.send-count=-1", "cannot be '-1'"},
           {"rdma.cq-size=99999999999999999999", "cannot be"},
           {"rdma.tos=256", "give 0 to 255"},
           {"rdma.buffer-size=4095", "give 4KiB to 1MiB"},
           {"rdma.buffer-size=8kx", "cannot be '8kx'"},
           {"rdma.bulk-size=1023k", "give 1MiB to 1GiB"},
           {"entry-timeout=nan", "give 0 to 86400 seconds"},
           {"entry-timeout=2d", "cannot be '2d'"},
           {"ro=0", "ro takes no value"},
           {"lease-timeout=5", "give it to rdmafs-brick"},
       }) {
    EXPECT_THAT(reading(typed), HasSubstr(message)) << typed;
  }
  EXPECT_THAT(reading("ro", Program::kBrick), HasSubstr("give it to mount"));
  EXPECT_THAT(reading("lease-timeout=1", Program::kBrick), HasSubstr("give 2 to 3600 seconds"));
  EXPECT_THAT(reading("a\x1b[2J=1"), Not(HasSubstr("\x1b")));
}

TEST(Options, AMountOverridesTheVolumeWhichOverridesTheDefault) {
  const auto brick = settings(
      "transport=tcp,rdma.send-count=8,entry-timeout=3,rdma.device=a,rdma.memory-limit=2M,"
      "key-file=/k,log-file=/l,rdma.port=9,lease-timeout=2",
      Program::kBrick);
  EXPECT_EQ(volume_settings(brick), settings("transport=tcp,rdma.send-count=8,entry-timeout=3"));

  const Options options = resolve_options(brick, settings("rw,rdma.send-count=16,nosuid,RO"));
  EXPECT_EQ(options.transport, Transport::kTcp);
  EXPECT_EQ(options.entry_timeout, 3s);
  EXPECT_EQ(options.rdma_send_count, 16U);
  EXPECT_EQ(options.rdma_recv_count, 64U);
  EXPECT_THAT(options.mount_flags, ElementsAre("rw", "nosuid", "ro"));
}

TEST(Options, AVolumeCannotSetWhatIsAHostsOrUnknown) {
  const std::vector<Setting> volume{
      {"log-file", "/etc/passwd"}, {"suid", ""}, {"later", "1"}, {"transport", "quic"}};
  const Options options = resolve_options(volume, {});
  EXPECT_EQ(options.log_file, "");
  EXPECT_THAT(options.mount_flags, ElementsAre());
  EXPECT_EQ(options.transport, Transport::kRdma);
}

TEST(Options, HelpListsWhatEachProgramTakes) {
  EXPECT_THAT(options_help(Program::kBrick),
              HasSubstr("lease-timeout: 2 to 3600 seconds; by default 30\n"));
  EXPECT_THAT(options_help(Program::kMount), HasSubstr("transport: rdma or tcp; by default rdma"));
  EXPECT_THAT(options_help(Program::kMount), Not(HasSubstr("lease-timeout")));
}

TEST(Options, TheReferencePageMatchesTheTable) {
  constexpr std::array kScopes{"volume", "bricks", "host", "brick", "mount"};
  std::string table = "|---|---|---|---|---|\n";
  for (const Option& option : option_table()) {
    table += fmt::format("| `{}` | {} | {} | {} | {} |\n", option.name, option.field.accepts,
                         option.field.get(Options()), kScopes.at(static_cast<size_t>(option.scope)),
                         option.meaning);
  }
  std::stringstream page;
  page << std::ifstream(RDMAFS_SOURCE_DIR "/docs/options.md").rdbuf();
  EXPECT_TRUE(page.str().find(table + "\n") != std::string::npos)
      << "docs/options.md should have:\n"
      << table;
  for (const Option& option : option_table()) EXPECT_THAT(page.str(), HasSubstr(option.alias));
}

TEST(VolumeAddress, ReadsEveryForm) {
  for (const auto& [typed, parts] : Cases{
           {"host:/vol", "host:24117 vol"},
           {"host:vol", "host:24117 vol"},
           {"host:9:vol/a", "host:9 vol a"},
           {"10.0.0.1:9:/vol/", "10.0.0.1:9 vol"},
           {"[::1]:9:/vol", "[::1]:9 vol"},
           {"[fe80::1%ib0]:/vol", "[fe80::1%ib0]:24117 vol"},
           {"s1,s2:9, [::1]:/vol/a,b", "s1:24117 vol a,b or s2:9 or [::1]:24117"},
           {"host:/2024", "host:24117 2024"},
           {"host://vol//a:b/./c", "host:24117 vol a:b c"},
           {"\xEF\xBB\xBF host:/vol\r\n", "host:24117 vol"},
       }) {
    EXPECT_EQ(volume_reading(typed), parts) << typed;
  }
}

TEST(VolumeAddress, SaysWhatIsWrong) {
  for (const auto& [typed, message] : Cases{
           {"", "is not a volume; write HOST[:PORT]:/NAME"},
           {"host", "is not a volume"},
           {"host:/", "is not a volume"},
           {"host/a:b", "is not a volume"},
           {"host:24117", "is not a volume"},
           {"host:24117/vol", "is not a volume"},
           {":/vol", "is not an address"},
           {"s1,,s2:/vol", "is not an address"},
           {"host:99999:/vol", "is not a port"},
           {"host:/my vol", "cannot name a volume"},
           {"host:/..", "cannot name a volume"},
           {"host:/vol/a/../b", "use no '..'"},
       }) {
    EXPECT_THAT(volume_reading(typed), HasSubstr(message)) << typed;
  }
}

}  // namespace
}  // namespace rdmafs::fs
