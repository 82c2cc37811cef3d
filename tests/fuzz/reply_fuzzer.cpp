// A client's open calls and decoder take any frames from a brick that has the key.

#include "fs/rpcs.h"
#include "net/call_table.h"
#include "net/handshake.h"
#include "net/notices.h"
#include "tests/fuzz/decode.h"

namespace rdmafs::fuzz {
namespace {

constexpr uint32_t kReplyCapacity = 1024;

Task<> call_and_decode(CallTable& calls, uint16_t rpc) {
  const PackedRequest request{{}, rpc, kReplyCapacity};
  const auto reply = co_await calls.call(request);
  if (!reply) {
    assert(reply.code() > 0 && printable(reply.error().message) == reply.error().message);
    co_return;
  }
  assert(reply->payload.size() <= kReplyCapacity);
  fs::FileRpcs::find(rpc, [&]<class Rpc>(Rpc) { try_decoding<typename Rpc::Reply>(reply->body); });
  try_decoding<Welcome>(reply->payload.view());
  try_decoding<fs::Greeting>(reply->payload.view());
  try_decoding<fs::DirectoryEntry>(reply->payload.view());
}

}  // namespace

void try_input(FuzzedDataProvider& input) {
  const auto rpc = input.ConsumeIntegral<uint8_t>();
  ScriptedLink link(input);
  CallTable calls(loop());
  calls.route_to(&link);
  Scope callers(loop());
  for (int n = 0; n < 4; ++n) callers.spawn(call_and_decode(calls, rpc + n));

  while (auto frame = loop().run(link.receive())) {
    if (notice_in<RdmaOffer>(*frame) || notice_in<fs::LockFreed>(*frame)) continue;
    if (frame->kind != FrameKind::kNotice && !calls.complete(link, std::move(*frame))) break;
  }
  calls.route_to(nullptr);
  calls.fail_all();
  loop().run(callers.join());
}

}  // namespace rdmafs::fuzz
