// A brick's session and decoder take any frames from a client that has the key.

#include "fs/rpcs.h"
#include "net/server_session.h"
#include "tests/fuzz/decode.h"

namespace rdmafs::fuzz {
namespace {

class DecodingService final : public Service {
  Result<std::string> greet(const Join& /*join*/) override { return ""; }
  [[nodiscard]] bool is_repeatable(uint16_t rpc) const override { return rpc % 2 == 0; }
  Task<> depart(Peer& /*peer*/) override { co_return; }

  Task<Result<Packed>> serve(Peer& /*peer*/, PackedRequest request) override {
    try_decoding<Join>(request.payload.view());
    try_decoding<std::vector<fs::Reclaim::Item>>(request.payload.view());
    const bool known = fs::FileRpcs::find(
        request.rpc, [&]<class Rpc>(Rpc) { try_decoding<typename Rpc::Request>(request.body); });
    // Some requests are still running when the next frames come.
    if (request.body.size() % 2 == 0) co_await offload(loop(), nothing_);
    if (!known) co_return fail(ENOSYS);
    co_return Packed{{}, request.payload};
  }

  int (*nothing_)() = [] { return 0; };
};

}  // namespace

void try_input(FuzzedDataProvider& input) {
  DecodingService service;
  ServerSession session(loop(), service, {}, 30s, [] { return RdmaOffer(); });
  session.attach_tcp(std::make_unique<ScriptedLink>(input));
  loop().run(session.drain());
}

}  // namespace rdmafs::fuzz
