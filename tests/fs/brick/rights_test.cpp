// Every RPC, under keys that must not get far with it, against real bricks.

#include "fs/brick/access/access_control.h"
#include "fs/cluster/brick_connection.h"
#include "net/link/tcp.h"
#include "tests/fs/brick/request_maker.h"
#include "tests/volume/key_test.h"

namespace rdmafs::test {
namespace {

using fs::FileId;

/// Stated here apart from the traits, so that a wrong trait is found.
const std::set<std::string_view> kReading{
    "reclaim",        "open",       "release",         "lock",      "lookup",     "list",
    "get_attributes", "read_link",  "get_xattr",       "get_space", "read",       "sync",
    "seek",           "get_layout", "list_subvolumes", "get_pass",  "find_parent"};
const std::set<std::string_view> kWriting{
    "grant_ids", "create", "link",     "remove",     "rename",  "set_attributes", "set_xattr",
    "write",     "append", "allocate", "copy_range", "prepare", "commit",         "set_flags"};

/// Only what is outside the subvolume /own has these.
constexpr uint32_t kSecretOwner = 0x5ec2e7;
constexpr std::string_view kSecretText = "classified";

template <class... Rpcs>
void for_each_rpc(fs::RpcList<Rpcs...> /*list*/, const auto& visit) {
  (visit(Rpcs{}), ...);
}

/// A session with one brick, that sends whatever it is told to.
class Intruder {
 public:
  Intruder(UvLoop& loop, const std::string& key_file, const Brick& brick, const Token& id = {1})
      : loop_(loop),
        tcp_(loop),
        network_{tcp_, Key::load(key_file).value()},
        connection_(loop, network_, {.address = Address::parse(brick.address()).value()},
                    {id, "vol"}) {
    if (auto opened = loop.run(connection_.open()); !opened)
      throw std::runtime_error(opened.error().text());
    connection_.start([](const fs::Greeting& /*greeting*/) { return LinkPolicy(); });
  }
  ~Intruder() { loop_.run(connection_.close()); }

  Result<Packed> send(PackedRequest request) {
    const fs::Term term = greeting().news.serving.value_or(0);
    if (term != 0) request.body += encode(fs::RequestTag{term});
    return loop_.run(connection_.call(std::move(request)));
  }
  [[nodiscard]] const fs::Greeting& greeting() const { return *connection_.greeting(); }

 private:
  UvLoop& loop_;
  TcpDialer tcp_;
  const fs::Network network_;
  fs::BrickConnection connection_;
};

/// One RPC, without its types.
struct AnyRpc {
  std::string_view name;
  std::function<PackedRequest(RequestMaker&)> make;
};

std::vector<AnyRpc> all_rpcs() {
  std::vector<AnyRpc> all;
  for_each_rpc(fs::AllRpcs(), [&]<class Rpc>(Rpc) {
    all.push_back(
        {Rpc::kName, [](RequestMaker& maker) { return pack_request<Rpc>(maker.make<Rpc>()); }});
  });
  return all;
}

/// Every way to fill in the RPC's ids from `choices`, with its flags set and clear. The ids after
/// the fourth repeat that, or a rename would have a million variants.
std::vector<RequestMaker> variants_of(const AnyRpc& rpc, const std::vector<FileId>& choices) {
  RequestMaker counting;
  rpc.make(counting);
  std::vector<RequestMaker> all{{{}, false}, {{}, true}};
  for (size_t n = 0; n < std::min<size_t>(counting.id_count, 4); ++n) {
    for (const RequestMaker& shorter : std::exchange(all, {})) {
      for (const FileId id : choices) all.emplace_back(shorter).ids.push_back(id);
    }
  }
  for (RequestMaker& one : all) {
    while (one.ids.size() < counting.id_count) one.ids.push_back(one.ids.back());
  }
  return all;
}

class Rights : public KeyTest, public testing::WithParamInterface<Shape> {
 protected:
  /// Two subvolumes with one home, and files in the top tree.
  void SetUp() override {
    KeyTest::SetUp();
    start(GetParam());
    for (const char* path : {"/own", "/other"})
      create(path, fmt::format("--group {}", GetParam().groups - 1));
    for (const std::string folder : {"a/own", "a/other", "a"}) {
      const bool is_secret = folder != "a/own";
      std::string bytes;
      while (bytes.size() < 4 * kMiB) bytes += is_secret ? kSecretText : "plain";
      write_file(folder + "/user.old", bytes);
      sh(fmt::format(
          "cd {0}; ln -s {1} soft; setfattr -n user.old -v {1} . user.old; chown -h {2} "
          ". soft user.old; sync . user.old",
          folder, bytes.substr(0, 10), is_secret ? kSecretOwner : 0));
    }
    // Or the file could be freed between two requests that must agree.
    sh("ln a/own/user.old a/own/kept");
    own_ = ids_in("a/own");
    outside_ = ids_in("a/other");
    outside_.insert(outside_.end(),
                    {FileId::kRoot, id_of("a/user.old"), fs::object_id(id_of("a/user.old"))});
    loop_.emplace();
  }

  void TearDown() override {
    loop_.reset();
    KeyTest::TearDown();
  }

  static FileId id_of(const std::string& path) { return FileId{stat_of(path).st_ino}; }
  static std::vector<FileId> ids_in(const std::string& folder) {
    const FileId file = id_of(folder + "/user.old");
    return {id_of(folder), file, fs::object_id(file), id_of(folder + "/soft")};
  }

  /// Of the bricks' disks, apart from the records of clients and from files with these ids.
  static std::string snapshot(const std::vector<FileId>& left_out = {}) {
    std::string pruned = left_out.empty() ? "-false" : "-name own";
    for (const FileId id : left_out)
      pruned += fmt::format(" -o -name {} -o -name {:016x}", number(id), number(id));
    return sh(fmt::format(
        "paths=$(find brick*/ \\( {} \\) -prune -o \\( -path '*/.rdmafs/objects/*/*' -o -name "
        "volume.toml -o -name keys -o ! -path '*/.rdmafs*' \\) -print | sort); stat -c '%n %f %u "
        "%g "
        "%s %h %y' $paths; getfattr -hdm - $paths; find $paths -maxdepth 0 -type f -exec md5sum "
        "{{}} +",
        pruned));
  }

  static bool reveals(const Result<Packed>& outcome) {
    const std::string bytes =
        outcome ? outcome->body + std::string(outcome->payload.view()) : outcome.error().text();
    return std::ranges::any_of(
        std::array{std::string(kSecretText), encode(kSecretOwner), std::string("/other")},
        [&](const std::string& secret) { return bytes.find(secret) != bytes.npos; });
  }

  /// An id of the same kind and home that no file has.
  static FileId absent_like(FileId id) { return FileId{number(id) + (uint64_t{1} << 40)}; }

  void try_outside(Intruder& intruder, const AnyRpc& rpc) {
    std::vector<FileId> choices = outside_;
    choices.insert(choices.end(), own_.begin(), own_.begin() + 2);
    const auto is_outside = [&](FileId id) { return std::ranges::count(outside_, id) != 0; };
    for (RequestMaker maker : variants_of(rpc, choices)) {
      if (!maker.ids.empty() && std::ranges::none_of(maker.ids, is_outside)) continue;
      const auto outcome = intruder.send(rpc.make(maker));
      ASSERT_FALSE(reveals(outcome)) << rpc.name;
      if (!kReading.contains(rpc.name) && !kWriting.contains(rpc.name) &&
          !outcome.is(fs::kNotServing)) {
        ASSERT_THAT(outcome.code(), testing::AnyOf(EPERM, EOPNOTSUPP)) << rpc.name;
      }
      if (outcome) continue;
      for (FileId& id : maker.ids) id = is_outside(id) ? absent_like(id) : id;
      ASSERT_EQ(intruder.send(rpc.make(maker)).code(), outcome.code()) << rpc.name;
    }
  }

  std::optional<UvLoop> loop_;
  std::vector<FileId> own_;
  std::vector<FileId> outside_;
};

INSTANTIATE_TEST_SUITE_P(Any, Rights, testing::Values(Shape{1, 1}, Shape{2, 2}),
                         [](const auto& one) { return one.index == 0 ? "OneBrick" : "Mirrors"; });

TEST_P(Rights, AReadOnlyKeyChangesNothingWithAnyRpc) {
  issue("reader", "", "--read-only");
  const std::string before = snapshot();
  bool has_read_secrets = false;
  for (size_t n = 0; n < brick_count(); ++n) {
    Intruder intruder(*loop_, "reader.key", brick(n));
    for (const AnyRpc& rpc : all_rpcs()) {
      for (RequestMaker maker : variants_of(rpc, {outside_.begin(), outside_.begin() + 3})) {
        const auto outcome = intruder.send(rpc.make(maker));
        ASSERT_TRUE(!outcome || kReading.contains(rpc.name)) << rpc.name;
        ASSERT_TRUE(outcome.code() == EROFS || !kWriting.contains(rpc.name)) << rpc.name;
        has_read_secrets |= reveals(outcome);
      }
    }
    sh("flock -ns a/other/user.old true");
  }
  EXPECT_TRUE(has_read_secrets);
  EXPECT_EQ(snapshot(), before);
}

TEST_P(Rights, ASubvolumesKeyNeitherChangesNorLearnsOfAnythingOutside) {
  issue("tenant", "/own");
  const std::string before = snapshot(own_);
  for (size_t n = 0; n < brick_count(); ++n) {
    Intruder intruder(*loop_, "tenant.key", brick(n));
    EXPECT_EQ(intruder.greeting().definition->keys, fs::KeyTable());
    for (const AnyRpc& rpc : all_rpcs()) ASSERT_NO_FATAL_FAILURE(try_outside(intruder, rpc));
    EXPECT_EQ(sh(admin_command("volume clients", "--json") +
                 " | jq '.clients | map(select(.key) | .open_files + .locks) | add // 0'"),
              "0");
  }
  EXPECT_EQ(snapshot(own_), before);

  Intruder tenant(*loop_, "tenant.key", primary(GetParam().groups - 1));
  const FileId top = own_.front();
  const auto above = tenant.send(pack_request<fs::FindParent>({top}));
  EXPECT_EQ(unpack<fs::FindParent::Reply>(above).value().parent, top);

  // The same requests are not refused for their own sake.
  for (const AnyRpc& rpc : all_rpcs()) {
    if (rpc.name == "get_pass" || (!kReading.contains(rpc.name) && !kWriting.contains(rpc.name)))
      continue;
    const auto is_admitted = [&](RequestMaker maker) {
      const int code = tenant.send(rpc.make(maker)).code();
      return code != ESTALE && code != EPERM && code != EROFS;
    };
    EXPECT_TRUE(std::ranges::any_of(variants_of(rpc, own_), is_admitted)) << rpc.name;
  }
}

TEST_P(Rights, ASessionResumesOnlyUnderTheKeyThatOpenedIt) {
  issue("first");
  issue("second");
  const Token id{7};
  const Brick& home = primary();
  const auto lock =
      pack_request<fs::Lock>({id_of("a/user.old"), {.mode = fs::LockMode::kExclusive}});
  const auto meets_conflict = [&](Intruder& who) {
    return unpack<fs::Lock::Reply>(who.send(lock)).value().conflict.has_value();
  };
  Intruder holder(*loop_, "first.key", home, id);
  ASSERT_FALSE(meets_conflict(holder));
  for (const char* file : {"second.key", "key"}) {
    Intruder other(*loop_, file, home, id);
    EXPECT_TRUE(meets_conflict(other)) << file;
  }
  EXPECT_FALSE(meets_conflict(holder));
}

TEST(Passes, JoinNoOtherClientsSession) {
  const fs::Rights rights{.has_volume_key = false};
  const KeyIdentity pass{.pass = Token{1}};
  EXPECT_EQ(fs::AccessControl::session_for({1}, pass, rights), Token{1});
  EXPECT_NE(fs::AccessControl::session_for({2}, pass, rights), Token{2});
}

TEST_P(Rights, ASecretIsNeitherTakenNorGivenInTheClear) {
  Intruder administrator(*loop_, "key", brick());
  for (const PackedRequest& request :
       {pack_request<fs::SetNextKey>({std::string(64, 'k')}), pack_request<fs::GetPass>({})})
    EXPECT_THAT(administrator.send(request).error().text(),
                testing::HasSubstr("only over encrypted"));
}

}  // namespace
}  // namespace rdmafs::test
