#include "fs/protocol/replica_rpcs.h"
#include "fs/protocol/rpcs.h"
#include "net/loop/jobs.h"
#include "net/rpc/call_table.h"
#include "net/rpc/server_session.h"
#include "tests/fuzz/fuzz.h"

namespace rdmafs::fuzz {
namespace {

using fs::AllRpcs;

/// Decodes the bytes. What they hold, if anything, must survive being encoded again.
template <class Message>
void try_decoding(std::string_view bytes) {
  const auto message = decode<Message>(bytes);
  if (!message) return;
  const std::string canonical = encode(*message);
  assert(encode(decode<Message>(canonical).value()) == canonical);
}

class DecodingService final : public Service {
  [[nodiscard]] Result<Key> find_key(const std::optional<KeyIdentity>& /*named*/) const override {
    return fail(EACCES);
  }
  [[nodiscard]] bool requires_encryption() const override { return false; }
  Result<Greeted> greet(const Join& /*join*/, const KeyIdentity& /*key*/) override { return {}; }
  [[nodiscard]] bool is_repeatable(uint16_t rpc) const override { return rpc % 2 == 0; }
  Task<> depart(Peer& /*peer*/) override { co_return; }

  Task<Result<Packed>> serve(Peer& /*peer*/, PackedRequest request) override {
    try_decoding<Join>(request.payload.view());
    try_decoding<std::vector<fs::Reclaim::Item>>(request.payload.view());
    const bool known = AllRpcs::find(
        request.rpc, [&]<class Rpc>(Rpc) { try_decoding<typename Rpc::Request>(request.body); });
    // Some requests are still running when the next frames come.
    if (request.body.size() % 2 == 0) co_await offload(loop(), JobClass::kRead, nothing_);
    if (!known) co_return fail(ENOSYS);
    co_return Packed{{}, request.payload};
  }

  int (*nothing_)() = [] { return 0; };
};

constexpr uint32_t kReplyCapacity = 1024;

Task<> call_and_decode(CallTable& calls, uint16_t rpc) {
  const PackedRequest request{{}, rpc, kReplyCapacity};
  const auto reply = co_await calls.call(request);
  if (!reply) {
    assert(reply.code() > 0 && printable(reply.error().message) == reply.error().message);
    co_return;
  }
  assert(reply->payload.size() <= kReplyCapacity);
  AllRpcs::find(rpc, [&]<class Rpc>(Rpc) { try_decoding<typename Rpc::Reply>(reply->body); });
  try_decoding<Welcome>(reply->payload.view());
  try_decoding<fs::Greeting>(reply->payload.view());
  try_decoding<fs::DirectoryEntry>(reply->payload.view());
}

Task<RdmaOffer> make_offer(uint8_t /*rail*/) { co_return RdmaOffer(); }

}  // namespace

void try_request(FuzzedDataProvider& input) {
  DecodingService service;
  ServerSession session(loop(), service, {}, 30s, make_offer);
  session.attach_tcp(std::make_unique<ScriptedLink>(input), {});
  loop().run(session.drain());
}

void try_reply(FuzzedDataProvider& input) {
  const auto rpc = input.ConsumeIntegral<uint8_t>();
  ScriptedLink link(input);
  CallTable calls(loop(), [](Link& damaging) { damaging.abort(Error(EBADMSG)); });
  calls.route_to({&link});
  Scope callers(loop());
  for (int n = 0; n < 4; ++n) callers.spawn(call_and_decode(calls, rpc + n));

  while (auto frame = loop().run(link.receive())) {
    if (notice_in<RdmaOffer>(*frame) || notice_in<fs::LockFreed>(*frame)) continue;
    if (frame->kind != FrameKind::kNotice) calls.complete(link, std::move(*frame));
  }
  calls.route_to({});
  calls.fail_all();
  loop().run(callers.join());
}

}  // namespace rdmafs::fuzz
