// What each line of messages.txt means, field by field.
//
// So that no change of order goes unseen, fields of one type differ within a record, and its last
// field is not at its default. Leave a field that was added later out of these values: to pin it,
// add a line under a new name.

#include "fs/protocol/rpcs.h"
#include "fs/store/format/member_record.h"
#include "fs/store/format/stored_keys.h"
#include "fs/store/format/superblock.h"
#include "fs/store/ids/file_table.h"
#include "fs/store/scrub/digests.h"
#include "fs/store/subvolume/accounts.h"
#include "net/link/frame_cipher.h"
#include "net/rpc/handshake.h"
#include "net/rpc/notices.h"
#include "net/rpc/probe.h"
#include "tests/compat/recording.h"
#include "tools/mount/hand_over.h"

namespace rdmafs::fs {
namespace {

using test::pin;

template <class Rpc>
void rpc(const std::string& name, const typename Rpc::Request& request,
         const typename Rpc::Reply& reply = {}) {
  pin(name + ".request", request, Rpc::kId);
  pin(name + ".reply", reply, Rpc::kId);
}

template <class Notice>
void notice(const std::string& name, const Notice& value) {
  pin(name + ".notice", value, Notice::kId);
}

template <class T, class... More>
void values(const std::string& name, T first, More... more) {
  pin(name + ".values", std::vector<T>{first, more...});
}

constexpr FileId kFile{0xf11e'0000'0001};
constexpr FileId kOther{0x77};
constexpr Token kToken{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 255};
constexpr Token kOtherToken{0xaa, 0xbb};
constexpr Time kTime{.seconds = -1'000'000, .nanoseconds = 999'999'999};
constexpr Attributes kAttributes{.id = kFile,
                                 .change = 2,
                                 .mode = 0100644,
                                 .links = 3,
                                 .uid = 4,
                                 .gid = 5,
                                 .device = 6,
                                 .size = 7,
                                 .blocks = 8,
                                 .atime = kTime,
                                 .mtime = {.seconds = 9},
                                 .ctime = {.seconds = 10},
                                 .xattr_kinds = 11};
constexpr Attributes kParent{.id = kOther};
constexpr AttributeChanges kChanges{
    .size = 1, .uid = 2, .gid = 3, .mode = 4, .atime = Time{.seconds = 5}, .mtime = kTime};
constexpr FileLock kLock{.family = LockFamily::kFlock,
                         .owner = 3,
                         .mode = LockMode::kExclusive,
                         .first = 4,
                         .last = 5,
                         .pid = 6};
constexpr GroupVerifier kGroupVerifier{.group = 1, .verifier = UINT64_MAX};
constexpr GetSpace::Reply kSpace{.total_bytes = 1,
                                 .free_bytes = 2,
                                 .available_bytes = 3,
                                 .total_files = 4,
                                 .free_files = 5,
                                 .filesystem = 6};
constexpr News kNews{.number = 1, .definition_version = 2, .serving = 3, .verifier = 4};
constexpr RequestTag kTag{.term = 1, .slot = 2, .sequence = 3};
constexpr StreamId kStream{.term = 21, .number = 22};
constexpr Position kPosition{.term = 23, .sequence = 24};
constexpr Reconcile::Extent kExtent{.file = kFile, .offset = 1, .size = 2};

class Messages : public testing::Test {
 protected:
  const Name name_{.parent = kOther, .text = "name"};
  const Address address_{.host = "host", .port = 1234};
  const Changed changed_{
      .attributes = kParent, .verifier = 1, .bytes = 2, .objects = {kGroupVerifier}};
  const Relinked relinked_{.file = {.id = kFile}, .parent = kParent};
  const Layout layout_{.version = 1,
                       .unit = 2,
                       .tree_bytes = 3,
                       .key = kFile,
                       .generation = 4,
                       .cut_at = 5,
                       .fence_id = 6,
                       .objects = {{.group = 7, .exists = true, .blocks = 8}}};
  const GetLayout::Reply with_layout_{.attributes = kParent, .layout = layout_};
  const DirtyItem item_{
      .kind = DirtyItem::Kind::kName, .file = kFile, .name = "name", .begin = 2, .end = 3};
  const Definition definition_{
      .id = kToken,
      .name = "vol",
      .version = 1,
      .groups = {{.members = {{.id = kOtherToken, .address = address_}}, .founder = kToken}},
      .settings = {{.name = "option", .value = "value"}},
      .etcd = {"url"}};
};

TEST_F(Messages, OfSessions) {
  pin("request_header", RequestHeader{.rpc = 1, .sequence = 2, .attempt = 3});
  pin("reply_header", ReplyHeader{.sequence = 1, .error = 2, .message = "why"});
  rpc<Hello>("hello", {.oldest_version = 2, .newest_version = 3, .features = 4, .nonce = kToken},
             {.version = 2, .features = 3, .nonce = kToken});
  rpc<Prove>("prove", {.signature = {1, 2}}, {.signature = {3, 4}});
  pin("join", Join{.client = kToken, .volume = "vol"});
  pin("welcome", Welcome{.session = kToken, .lease_ms = 1, .greeting = "greeting"});
  pin("greeting", Greeting{.brick = kToken,
                           .news = kNews,
                           .settings = {{.name = "a", .value = "b"}},
                           .definition = definition_});
  rpc<Echo>("echo", {.seed = 1, .reply_bytes = 2, .checked = false});
  pin("tag", kTag);
}

TEST_F(Messages, ThatAreNotices) {
  notice("ping", Ping{});
  notice("pong", Pong{});
  notice("goodbye", Goodbye{});
  notice("rdma_wanted", RdmaWanted{.number = 1});
  notice("rdma_wanted_on_rail", RdmaWanted{.number = 1, .rail = 2});
  notice("rdma_offer_of_ports", RdmaOffer{.number = 1, .ports = {{.name = "p", .speed_mbit = 2}}});
  notice("rdma_offer",
         RdmaOffer{.number = 1, .ticket = kToken, .addresses = {address_}, .refusal = "why"});
  notice("stopping", Stopping{});
  notice("lock_freed", LockFreed{.file = kFile});
  notice("news", kNews);
  notice("recall", Recall{.term = 1, .answered = 2, .sets = {{.block = 3, .mask = 4}}});
  notice("returned", Returned{.term = 1, .answered = 2, .settled = 3});
  notice("renew", Renew{.term = 1, .sent_ns = 2});
  notice("renewed", Renewed{.request = {.term = 1, .sent_ns = 2}, .period_ms = 3});
}

TEST_F(Messages, ThatAskForDelegations) {
  const Described described{kAttributes, true};
  rpc<Lookup>("lookup_delegated", {.name = name_, .wants_delegation = true}, described);
  rpc<GetAttributes>("get_attributes_delegated", {.file = kFile, .wants_delegation = true},
                     described);
  rpc<Open>("open_delegated", {.file = kFile, .wants_delegation = true}, {.delegated = true});
  rpc<ListNames>("list_delegated", {.wants_delegation = true}, {.delegated = true});
  pin("list_delegated.entry", DirectoryEntry{.name = "name", .delegated = true});
  rpc<Create>("create_delegated", {.wants_delegation = true}, {.delegated = true});
  pin("rename_replacing.request", Rename::Request{.replaced = kOther}, Rename::kId);
}

TEST_F(Messages, OnWhatAClientHolds) {
  rpc<Reclaim>("reclaim", {.last = true}, {.reply_cache_id = 1});
  pin("reclaim.item", Reclaim::Item{.file = kFile, .handle = 1, .lock = kLock});
  rpc<GrantIds>("grant_ids", {}, {.first = 1, .count = 2});
  rpc<Open>("open", {.file = kFile, .handle = 1, .contents_bytes = 2, .cached = 3},
            {.attributes = kAttributes});
  rpc<Release>("release", {.handles = {1, 2}});
  rpc<Lock>("lock", {.file = kFile, .lock = kLock, .intent = Lock::Intent::kTest},
            {.too_early = true, .conflict = kLock});
}

TEST_F(Messages, OnNames) {
  rpc<Lookup>("lookup", {.name = name_, .handle = 1}, {kAttributes});
  rpc<ListNames>("list", {.directory = kFile, .position = 1}, {.directory = kParent, .next = 2});
  pin("list.entry", DirectoryEntry{.name = "name", .attributes = kAttributes});
  rpc<Create>("create",
              {.name = name_,
               .file = kFile,
               .mode = 1,
               .umask = 2,
               .uid = 3,
               .gid = 4,
               .device = 5,
               .handle = 6,
               .in_doubt = true},
              relinked_);
  rpc<HardLink>("link", {.file = kFile, .name = name_, .in_doubt = true}, relinked_);
  rpc<Remove>("remove",
              {.name = name_,
               .expected = kFile,
               .directory = false,
               .known_links = 3,
               .in_doubt = true,
               .orphan_policy = OrphanPolicy::kFree},
              relinked_);
  rpc<Rename>("rename",
              {.from = name_,
               .to = {.parent = FileId::kRoot, .text = "to"},
               .expected = kFile,
               .mode = Rename::Mode::kNoReplace,
               .in_doubt = true,
               .orphan_policy = OrphanPolicy::kFree},
              {.file = {.id = kFile},
               .from_parent = kParent,
               .to_parent = {.id = FileId::kRoot},
               .other = kAttributes});
}

TEST_F(Messages, OnAttributes) {
  rpc<GetAttributes>("get_attributes", {.file = kFile}, {kAttributes});
  rpc<SetAttributes>("set_attributes", {.file = kFile, .changes = kChanges}, changed_);
  rpc<ReadLink>("read_link", {.file = kFile});
  rpc<GetXattr>("get_xattr", {.file = kFile, .name = "name"});
  rpc<SetXattr>("set_xattr",
                {.file = kFile, .name = "name", .mode = SetXattr::Mode::kRemove, .in_doubt = true},
                changed_);
  rpc<GetSpace>("get_space", {.this_group = true}, kSpace);
}

TEST_F(Messages, OnContents) {
  rpc<Read>("read", {.file = kFile, .offset = 1, .size_bytes = 2});
  rpc<Write>("write", {.file = kFile, .offset = 1, .then = kChanges, .generation = 2}, changed_);
  rpc<Append>("append", {.file = kFile, .known_size = 2, .known_ctime = kTime, .in_doubt = true},
              changed_);
  rpc<Sync>("sync", {.file = kFile, .data_only = true},
            {.verifier = 1, .objects = {kGroupVerifier}});
  rpc<Allocate>("allocate",
                {.file = kFile, .flags = 1, .offset = 2, .size_bytes = 3, .generation = 4},
                changed_);
  rpc<Seek>("seek", {.file = kFile, .offset = 2, .hole = true}, {.offset = 3});
  rpc<CopyRange>("copy_range",
                 {.from = kOther,
                  .from_offset = 1,
                  .file = kFile,
                  .offset = 2,
                  .size_bytes = 3,
                  .generation = 4},
                 changed_);
}

TEST_F(Messages, OnStripes) {
  rpc<GetLayout>("get_layout", {.file = kFile, .as_stored = true}, with_layout_);
  rpc<Prepare>("prepare", {.file = kFile, .begin = 1, .end = 2}, with_layout_);
  rpc<Commit>("commit",
              {.file = kFile,
               .generation = 3,
               .offset = 4,
               .size_bytes = 5,
               .kind = Commit::Kind::kAppend,
               .stored = {{.where = kGroupVerifier, .blocks = 6}},
               .then = kChanges},
              changed_);
  rpc<ShapeObject>("shape_object", {.file = kFile, .generation = 1, .most_bytes = 2}, changed_);
  rpc<RemoveObjects>("remove_objects", {.objects = {kFile, kOther}, .quarantine = true});
}

TEST_F(Messages, OfAdministration) {
  const HealProgress progress{.brick = kToken,
                              .everything = false,
                              .items_left = 2,
                              .items_done = 3,
                              .files_sent = 4,
                              .bytes_sent = 5,
                              .running = true};
  const MemberStatus member_status{.role = Role::kHealing,
                                   .epoch = 1,
                                   .in_sync = {kOtherToken},
                                   .intact = false,
                                   .healing = {progress},
                                   .trouble = "why"};
  rpc<Describe>("describe", {.with_disk = true});
  pin("describe.report", Describe::Report{.greeting = {.brick = kOtherToken},
                                          .member_status = member_status,
                                          .directory = "/brick",
                                          .space = kSpace,
                                          .holds_files = true,
                                          .run = kToken});
  rpc<Adopt>("adopt", {});
  pin("definition", definition_);
  rpc<Promote>("promote", {.epoch = 1});
  rpc<Fingerprint>("fingerprint", {.parts = {{.file = kFile, .offset = 1}}},
                   {.prints = {{.digest = 2, .next = 3}}});
  rpc<Redefine>("redefine", {}, {.version = 1});
  rpc<ListNameless>("list_nameless", {.from = {.directory = 1, .position = 2}},
                    {.next = ListNameless::Cursor{.directory = 3, .position = 4}});
  rpc<Audit>("audit", {.directory = kFile, .position = 2, .repair = true}, {.next = 3});
  pin("audit.entry", Audit::Entry{.name = "name",
                                  .id = kFile,
                                  .is_directory = false,
                                  .unindexed = true,
                                  .layout = layout_,
                                  .trouble = "why"});
  rpc<Distrust>("distrust", {});
}

TEST_F(Messages, OfAPrimarysOwnChanges) {
  rpc<SetLayout>("set_layout", {.file = kOther, .layout = layout_}, with_layout_);
  rpc<RaiseGeneration>("reshape", {.file = kFile, .fence_id = 1, .changes = kChanges}, changed_);
  rpc<DeleteOrphans>("reap", {.files = {kFile, kOther}});
  rpc<AddClient>("enrol", {.client = kToken, .reply_cache_id = 1});
  rpc<RemoveClient>("strike", {.client = kToken});
}

TEST_F(Messages, BetweenMirrors) {
  rpc<Follow>("follow", {.stream = kStream, .primary = kToken, .first_change = 1},
              {.min_term = 2, .position = kPosition});
  rpc<Heartbeat>("beat", {.stream = kStream, .epoch = 1, .in_sync = {kToken}, .everywhere = 2});
  rpc<HandOver>("hand_over", {.stream = kStream});
  rpc<Leave>("leave", {.member = kToken});
  rpc<Replay>("replay", {.stream = kStream,
                         .sequence = 1,
                         .origin = {.client = kToken, .tag = kTag},
                         .rpc = 2,
                         .request = "request",
                         .reply = "reply"});
  rpc<SyncCopy>("sync_copy",
                {.stream = kStream, .file = Sync::Request{.file = kFile, .data_only = true}});
}

TEST_F(Messages, OfHealing) {
  rpc<ReadDirtyLog>("read_journal", {.stream = kStream, .everything = true, .skip = 2},
                    {.everything = true});
  rpc<Reconcile>("mend", {.stream = kStream, .ends_round = true, .makes_room = true});
  pin("mend.fact", ItemState{.item = item_,
                             .attributes = kAttributes,
                             .is_orphan = true,
                             .link_target = "target",
                             .xattrs = {{.name = "name", .value = "value"}},
                             .blocks = {{.offset = 1, .digest = 2}}});
  pin("mend.needs",
      Reconcile::Needs{.items = {item_}, .blocked = {{.file = kOther}}, .extents = {kExtent}});
  rpc<WriteExtents>("patch", {.stream = kStream, .extents = {kExtent}});
  rpc<Rejoin>(
      "rejoin",
      {.stream = kStream, .last = true, .position = kPosition, .verifier = 2, .next_id = 3});
  pin("rejoin.client",
      Rejoin::Client{
          .id = kToken, .reply_cache_id = 1, .replies = {{.sequence = 2, .reply = "reply"}}});
}

TEST_F(Messages, OnDisk) {
  pin("disk.layout", layout_);
  pin("disk.ledger",
      Superblock::Record{
          .id_ceiling = 1, .first_change = 2, .verifier = 3, .running_on = "boot id"});
  pin("disk.intent", Intent{.name = name_, .id = kFile});
  pin("disk.member", MemberRecord{.min_term = 2,
                                  .epoch = 3,
                                  .verifier = 4,
                                  .everything = true,
                                  .in_sync_at = 1,
                                  .home = "h"});
  pin("disk.journal_item", item_);
}

// These have the fields that came after release 1, whose lines above do without them.
TEST_F(Messages, OfLevel2ForFiles) {
  const ObjectHistory history{
      .written = {.version = 1, .length = 2}, .verifier = 3, .synced = {.version = 4, .length = 5}};
  const ExpectedObject expected{.generation = 6, .history = history};
  pin("2.request_header", RequestHeader{.rpc = 1, .checksum = 2});
  pin("2.reply_header", ReplyHeader{.sequence = 1, .checksum = 2});
  pin("2.join", Join{.client = kToken, .level = 2});
  pin("2.greeting",
      Greeting{.definition = Definition{.level = 3}, .version = "v", .newest_level = 4});
  notice("damaged", Damaged{});
  rpc<Read>("2.read", {.file = kFile, .expected = expected});
  rpc<Write>("2.write", {.drops_set_id = true, .expected = expected, .versioned = false},
             {.version = 1});
  rpc<Allocate>("2.allocate", {.drops_set_id = false, .expected = expected, .versioned = true});
  rpc<SetAttributes>("2.set_attributes", {.drops_set_id = true});
  rpc<Append>("2.append", {.drops_set_id = true});
  rpc<CopyRange>("2.copy_range", {.drops_set_id = true});
  rpc<Commit>(
      "2.commit",
      {.stored = {{.version = 1}}, .drops_set_id = true, .fence_id = 2, .versioned = false});
  rpc<Seek>("2.seek", {.expected = expected});
  rpc<ShapeObject>("2.shape_object", {.expected = expected});
  rpc<NoteSynced>("note_synced", {.file = kFile, .generation = 1, .marks = {history.synced}});
  pin("2.disk.layout", Layout{.histories = {history}});
  pin("2.disk.ledger", Superblock::Record{.mounted_as = "m", .home = "h", .corrupt = true});
}

TEST_F(Messages, OfLevel2ForQuotas) {
  const QuotaIds ids{.uid = 1, .gid = 2, .project = 3};
  rpc<ShapeObject>("2.shape_object_with_ids", {.ids = ids});
  rpc<ChargeObject>("charge_object", {.file = kFile, .ids = ids});
  rpc<ChargeFile>("charge_file", {.file = kFile});
}

TEST_F(Messages, OfLevel2ForClients) {
  pin("2.join_with_names", Join{.client = kToken, .level = 2, .host = "host", .version = "v"});
  rpc<ListClients>("list_clients", {.after = kToken});
  pin("list_clients.entry",
      ClientEntry{kToken, "address", {"host", "v", true, 1, 2, 3}, true, 4, 5});
  rpc<Evict>("evict", {.client = kToken});
}

TEST_F(Messages, OfLevel2ForKeys) {
  const KeyIdentity identity{.volume_key = kToken, .issued = kOtherToken, .pass = Token{3}};
  const Rights rights{false, "name", kFile, true};
  pin("2.hello_with_key.request", Hello::Request{.key = identity}, Hello::kId);
  rpc<ExchangeKeys>("exchange_keys", {});
  rpc<SetNextKey>("set_next_key", {.secret = "secret"});
  rpc<GetPass>("get_pass", {.client_secret = kToken}, {.identity = identity, .secret = "secret"});
  rpc<FindSubvolume>("find_subvolume", {.file = kFile, .likely = kOther}, {.root = kOther});
  notice("2.news_of_key", News{.next_key = kToken});
  pin("2.greeting_with_rights", Greeting{.rights = rights});
  pin("2.definition_with_keys",
      Definition{.keys = {kToken, {{kOtherToken, kToken, "name", kFile, true, 1}}, {Token{2}}}});
  pin("2.list_clients_with_key.entry", ClientEntry{.session = {.is_encrypted = true},
                                                   .key = identity,
                                                   .key_name = "name",
                                                   .has_next_pass = true});
  pin("disk.keys", StoredKeys().with_next(Key("in file"), Key("current"), Key("next"), 1));
  values("hello_feature", Hello::kCanEncrypt, Hello::kMustEncrypt);

  pin("derived_key", Key("volume key").derive(identity).secret());
  pin("session_id", session_id(client_id_from(kToken), rights));
  Frame frame{FrameKind::kRequest, 1, 2, "head", Buffer::copy_of("payload")};
  const Buffer sealed = Buffer::allocate(frame.payload.size());
  FrameCipher().seal(KeySequence({1}).take(0), frame, sealed);
  pin("sealed_frame", frame.head + std::string(sealed.view()));
}

TEST_F(Messages, OfLevel2ForSubvolumes) {
  const Declaration declaration{.nonce = 1, .limit = {.bytes = 2, .files = kNoLimit}};
  rpc<GetSpace>("2.get_space", {.this_group = false, .file = kFile});
  rpc<SetSubvolume>("set_subvolume", {.file = kFile, .most_bytes = 1, .most_files = 2, .nonce = 3});
  rpc<ListSubvolumes>("list_subvolumes", {.first = kFile, .count = 1});
  pin("list_subvolumes.entry", Subvolume{kFile, "/path", {1, 2}, {3, 4}, 5});
  pin("disk.subvolume", declaration);
  pin("disk.subvolume_label", SubvolumeLabel{.root = kFile, .nonce = 1});
  pin("disk.usage", Accounts::Record{kFile, declaration, {4, 5}, 6, false});
}

TEST_F(Messages, OfLevel2ForMirrors) {
  const Acknowledged acknowledged{.committed = {1, 2}, .synced = {3, 4}};
  const CopyProgress progress{.applied = {5, 6},
                              .stable = {7, 8},
                              .changed = {9, 10},
                              .syncs = 11,
                              .acknowledged = acknowledged,
                              .trimmed = {12, 13},
                              .trimmed_epoch = 14,
                              .gaps = {{.after = {15, 16}, .term = 17, .follows_crash = true}}};
  pin("2.standing", MemberStatus{.copy_status = CopyStatus{.state = CopyState::kCorrupt,
                                                           .epoch = 1,
                                                           .in_sync_at = 2,
                                                           .progress = progress,
                                                           .is_exact = true}});
  rpc<Follow>("2.follow", {}, {.progress = progress});
  rpc<Fingerprint>("2.fingerprint", {},
                   {.prints = {{.size = 1, .blocks = 2, .mtime = kTime, .has_layout = true}}});
  rpc<Heartbeat>("2.beat", {.acknowledged = acknowledged});
  rpc<SyncCopy>("2.sync_copy", {.acknowledged = acknowledged});
  rpc<ReadDirtyLog>("2.read_journal", {.trimmed = kPosition, .trimmed_epoch = 1});
  rpc<Rejoin>("2.rejoin", {.progress = progress});
  rpc<ReadCopy>("read_copy", {.stream = kStream, .read = {.file = kFile}});
  rpc<TransferPrimary>("yield", {.member = kToken});
  rpc<Repair>("repair", {.member = kToken});
  rpc<AuditCopy>("audit_copy", {.directory = kFile, .position = 2}, {.next = 3});
  rpc<ListCopy>("list_copy", {.from = {.directory = 1, .position = 2}});
  rpc<CheckEtcd>("check_etcd", {.urls = {"url"}});
  pin("2.disk.member", MemberRecord{.has_progress = true});
  pin("disk.progress", progress);
  values("copy_state", CopyState::kIntact, CopyState::kCrashed, CopyState::kUnverified,
         CopyState::kCorrupt);
}

TEST_F(Messages, OfLevel2ForReshaping) {
  const MoveRecord record{
      .last_series = 1, .objects = {{.group = 2, .series = 3}}, .was_whole = true};
  const Layout layout{.series = {1, 2}, .moved_from = {kGroupVerifier}};
  const Group group{
      .members = {{.is_joining = true}, {.is_leaving = true}}, .base_term = 1, .is_draining = true};
  pin("2.definition_with_changes",
      Definition{
          .groups = {group, {.keeps_own_view = true}}, .move_id = 2, .completed_move_id = 3});
  rpc<CheckReshaped>("check_reshaped", {.version = 1}, {.is_done = true, .term = 2});
  rpc<SwapView>("swap_view", {"key", "expected", "wanted"}, {"value"});
  rpc<RecordMove>("record_move", {kFile, record});
  rpc<SwitchLayout>("switch_layout", {kFile, layout});
  rpc<FreeTail>("free_tail", {kFile, 1}, {kAttributes, 2});
  rpc<GetLayout>("2.get_moving_layout", {}, {.moving = record.objects});
  rpc<ListNameless>("2.measure_nameless", {.measures = true}, {.bytes = 1, .largest_bytes = 2});
  rpc<CheckEtcd>("2.check_etcd_answers", {.must_answer = true});
  pin("2.stored_series", Commit::Stored{.series = 1});
  pin("2.busy_space", GetSpace::Reply{.is_busy = true});
  pin("2.heal_with_time", HealProgress{.bytes_compared = 1, .elapsed_ms = 2});
  pin("2.heal_with_trouble", HealProgress{.trouble = "trouble"});
  pin("2.report_of_move",
      Describe::Report{.move = MoveProgress{1, false, 2, 3, 4, 5, 6, 7, 8, "trouble"}});
  pin("disk.move", record);
  values("moved_object_id", object_id(kFile, 255));
}

TEST_F(Messages, OfLevel2ForUpkeep) {
  const TrashPlace place{FileId{kFirstTrashLog}, 1};
  const Trashing trashing{kFile, {1, 2}, true};
  const TrashRecord record{{1, 2}, {kFile, "name"}, {3, 4},   kFile,       5, 6, 7, 8,
                           9,      {10, 11},        "target", {{"n", "v"}}};
  pin("2.trash_entry", TrashEntry{place, true, record});
  rpc<Remove>("2.remove_to_trash", {.trashing = trashing}, {.trashed = place});
  rpc<Rename>("2.rename_to_trash", {.trashing = trashing}, {.trashed = place});
  rpc<HardLink>("2.link_from_trash", {.of_orphan = true});
  rpc<ListNameless>("2.list_trash_logs", {.with_trash_logs = true});
  rpc<ListTrash>("list_trash", {place}, {place});
  rpc<DropTrash>("drop_trash", {place.log, {{1, kFile}}});
  rpc<YieldTrash>("yield_trash", {}, {true});
  rpc<FindPaths>("find_paths", {{kFile}});
  rpc<StartScrub>("start_scrub", {});
  rpc<CheckFile>("check_file", {kFile});
  rpc<MendPart>("mend_part", {kFile, 1}, {2});
  rpc<Rewrite>("rewrite", {kFile, 1, 2, true, 3});
  rpc<SetFreeze>("set_freeze", {SetFreeze::Step::kSeal, 2}, {SetFreeze::State::kLapsed});
  pin("2.rotten_item", ItemState{.is_rotten = true});
  pin("2.report_of_upkeep", Describe::Report{.scrub = ScrubStatus{true, 1, 2, 3, {"/a"}, 4, {"/b"}},
                                             .trash = {5, 6},
                                             .frozen_seconds = 7});
  pin("disk.digest", Digest{1, 2, 3, 4, Health::kRotten, 5});
  values("health", Health::kSound, Health::kRotten, Health::kUnreadable);
  values("freeze_step", SetFreeze::Step::kHold, SetFreeze::Step::kSeal, SetFreeze::Step::kThaw,
         SetFreeze::Step::kLook);
  values("freeze_state", SetFreeze::State::kThawed, SetFreeze::State::kHeld,
         SetFreeze::State::kSealed, SetFreeze::State::kLapsed);
}

TEST_F(Messages, OfLevel2ForWhatProgramsCall) {
  rpc<FindParent>("find_parent", {kFile}, {kFile});
  rpc<SetFlags>("set_flags", {kFile, 1});
  rpc<Rename>("2.rename_with_whiteout",
              {.mode = Rename::Mode::kWhiteout, .whiteout = kFile, .uid = 1, .gid = 2},
              {.whiteout = kAttributes});
  values("file_flag", kImmutable, kAppendOnly);
}

TEST_F(Messages, OfAMountThatHandsOver) {
  const client::SavedInode inode{kAttributes, 1, kFile, "name", true, {kGroupVerifier}};
  const Keyring::Saved keys{Key("current", {}), Key("next", {}), Key("file", {}), {Token{1}}};
  pin("hand_over.introduction",
      tools::Introduction{1, {"source", "point", {{"name", "value"}}, true}, keys, {{Token{2}}}});
  pin("hand_over.state",
      tools::MountState{
          keys,
          {{Token{1}, 2, {.is_read_only = true}, {.version = 3}, {{Token{4}}}, {{true, 5, 6, {7}}}},
           inode,
           1,
           {{inode, 2, true, false, true, false, true, 3}},
           {{kFile, {{.owner = 1}}, {{LockFamily::kFlock, 2, 3}}}},
           {{kFile, 4}},
           {{kFile, 5}}},
          {{"init", 1},
           {{inode, 2, 3, 4, true, false, true}},
           5,
           {{6, {inode, {{"entry", kFile, 7}}, true}}},
           {"parked"},
           {{8, kFile}}}});
}

TEST_F(Messages, KeepTheirNumbers) {
  values("frame_kind", FrameKind::kRequest, FrameKind::kReply, FrameKind::kNotice);
  values("compression", Compression::kOff, Compression::kZstd, Compression::kAuto);
  values("file_id", FileId::kNone, FileId::kRoot, object_id(FileId::kRoot));
  values("xattr_kind", kAccessAcl, kDefaultAcl, kCapability, kOtherXattr);
  values("lock_mode", LockMode::kUnlocked, LockMode::kShared, LockMode::kExclusive);
  values("lock_family", LockFamily::kFcntl, LockFamily::kFlock);
  values("lock_intent", Lock::Intent::kTry, Lock::Intent::kQueue, Lock::Intent::kTest);
  values("fate", OrphanPolicy::kIfNeeded, OrphanPolicy::kKeep, OrphanPolicy::kFree);
  values("rename_mode", Rename::Mode::kReplace, Rename::Mode::kNoReplace, Rename::Mode::kExchange);
  values("set_xattr_mode", SetXattr::Mode::kSet, SetXattr::Mode::kCreate, SetXattr::Mode::kReplace,
         SetXattr::Mode::kRemove);
  values("commit_kind", Commit::Kind::kWrite, Commit::Kind::kAppend, Commit::Kind::kAllocate);
  values("role", Role::kBlank, Role::kPrimary, Role::kBackup, Role::kHealing, Role::kWaiting,
         Role::kRetired);
  values("item_kind", DirtyItem::Kind::kFile, DirtyItem::Kind::kName, DirtyItem::Kind::kStray,
         DirtyItem::Kind::kSourceNames, DirtyItem::Kind::kTargetNames,
         DirtyItem::Kind::kSourceNameless, DirtyItem::Kind::kTargetNameless);
  const auto on_wire = [](const ProtocolOutcome& outcome) {
    return to_wire(fail(outcome).value()).code;
  };
  values("errno", on_wire(kIdTaken), on_wire(kStaleLayout), on_wire(kGroupAway),
         on_wire(kNotServing));
  values("constant", kAnyGeneration, FileLock::kToEnd, kStripeUnit, ItemState::kBlockBytes);
}

template <class... Rpcs>
void expect_recorded(RpcList<Rpcs...> /*list*/) {
  for (const uint16_t id : {Rpcs::kId...}) EXPECT_PRED1(test::has_recorded_request, id);
}

TEST_F(Messages, AreRecordedForEveryRpc) { expect_recorded(AllRpcs{}); }

TEST_F(Messages, MayGainFieldsAtTheEndOnly) {
  const auto allowed = [](std::string_view types) {
    return test::only_gained_fields("{u64,[{u8}],{}}", types);
  };
  EXPECT_TRUE(allowed("{u64,[{u8}],{}}"));
  EXPECT_TRUE(allowed("{u64,[{u8,?{str}}],{bool},{u8}}"));
  EXPECT_FALSE(allowed("{u64,[{u8}]}"));
  EXPECT_FALSE(allowed("{u64,[{}],{}}"));
  EXPECT_FALSE(allowed("{u32,[{u8}],{}}"));
  EXPECT_FALSE(allowed("{u64,bool,[{u8}],{}}"));
}

}  // namespace
}  // namespace rdmafs::fs
