#include "fs/brick/dispatch.h"

#include "fs/brick/brick.h"

namespace rdmafs::fs {
namespace {

/// One request on its way to a handler.
struct Dispatch {
  Handlers& handlers;
  FileService::Caller caller;
  PackedRequest packed;
  /// The RPC's name, once the request has reached the file service.
  std::string_view served;
};

Task<Result<Packed>> refuse(Failure why) { co_return why; }

template <class Reply>
Task<Result<Packed>> encode_reply(Task<Result<Reply>> handling) {
  const auto reply = co_await handling;
  if (!reply) co_return propagate(reply);
  co_return pack(*reply);
}

Result<> check_right(const Dispatch& call, Right needed, bool only_reads) {
  const Rights& rights = call.caller.rights;
  if (needed == Right::kRead) return {};
  if (needed == Right::kWrite) return rights.is_read_only && !only_reads ? fail(EROFS) : Result<>();
  if (!rights.has_volume_key)
    return fail(EPERM, "this takes the volume key, not an issued one; name it with --key-file");
  const Level level = call.handlers.brick.directory().level();
  if (needed == Right::kInspect || only_reads || call.caller.peer.level() >= level) return {};
  return fail(EPROTONOSUPPORT,
              "the volume has level {}, so an older rdmafs may only look at it; upgrade rdmafs on "
              "this host",
              level);
}

/// Unless the term is 0, a RequestTag follows the request's own fields.
Result<> read_tag(Dispatch& call, Decoder& rest) {
  const FileService* service = call.handlers.service.get();
  if (service == nullptr) return fail(kNotServing);
  RequestTag& tag = call.caller.origin.tag;
  if (!rest.done() && !rest.get(tag)) return malformed();
  if (tag.term != service->term()) return fail(kNotServing);
  return tag.slot < kMaxSlots ? Result<>() : malformed();
}

template <class Rpc>
Result<> decode_and_check(Dispatch& call, typename Rpc::Request& request) {
  Decoder body(call.packed.body);
  if (!body.get(request)) return malformed();
  if constexpr (requires { request.payload; }) request.payload = std::move(call.packed.payload);

  bool only_reads = false;
  if constexpr (requires { request.is_read_only(); }) only_reads = request.is_read_only();
  if (auto allowed = check_right(call, Rpc::kTraits.right, only_reads); !allowed) return allowed;

  constexpr bool kCanBeInDoubt = requires { request.in_doubt; };
  if (!kCanBeInDoubt) call.handlers.unrepeatable.reset();
  if (Rpc::kTraits.to == To::kMember && call.handlers.member == nullptr) return fail(kNotServing);
  if (Rpc::kTraits.to != To::kServingBrick) return {};
  // The sender's capacity has passed the link's limits, so a handler may allocate that much.
  if constexpr (requires { request.reply_capacity(); }) {
    if (request.reply_capacity() > call.packed.reply_capacity) return malformed();
  }
  auto tagged = read_tag(call, body);
  // Unlike kNotServing, this tells the client that the request has not run.
  if (kCanBeInDoubt && (tagged.is(kNotServing) || !call.handlers.unrepeatable))
    return fail(kGroupAway);
  return tagged;
}

template <class Rpc>
Task<Result<Packed>> start_handler(Dispatch& call) {
  using Reply = typename Rpc::Reply;
  typename Rpc::Request request;
  if (auto sound = decode_and_check<Rpc>(call, request); !sound) return refuse(propagate(sound));
  if constexpr (std::is_same_v<Rpc, Describe>) {
    return encode_reply<Reply>(call.handlers.brick.handle(call.caller.peer, request));
  } else if constexpr (Rpc::kTraits.to == To::kAnyBrick) {
    return encode_reply<Reply>(call.handlers.brick.handle(std::move(request)));
  } else if constexpr (Rpc::kTraits.to == To::kAccessControl) {
    return encode_reply<Reply>(call.handlers.access.handle(call.caller.peer, std::move(request)));
  } else if constexpr (Rpc::kTraits.to == To::kMember) {
    return encode_reply<Reply>(call.handlers.member->handle(std::move(request)));
  } else {
    call.served = Rpc::kName;
    return encode_reply<Reply>(call.handlers.service->serve<Rpc>(call.caller, std::move(request)));
  }
}

Task<Result<Packed>> start_unknown(Dispatch& call) {
  if (!call.handlers.service) return refuse(fail(kNotServing));
  return refuse(
      fail(EOPNOTSUPP, "the brick does not know request {}; upgrade it", call.packed.rpc));
}

}  // namespace

Task<Result<Packed>> dispatch(Loop& loop, Handlers handlers, Peer& peer, PackedRequest request) {
  const Result<Rights>& rights = handlers.access.rights_of(peer);
  if (!rights) co_return propagate(rights);
  Dispatch call{handlers, {peer, *rights, {peer.id()}, request.slot}, std::move(request)};
  auto start = &start_unknown;
  AllRpcs::find(call.packed.rpc, [&]<class Rpc>(Rpc) {
    if constexpr (Rpc::kTraits.to != To::kOwnStore) start = &start_handler<Rpc>;
  });
  const TimePoint begun = loop.now();
  auto outcome = co_await start(call);
  if (!call.served.empty()) {
    loop.stats().served[call.served].add(loop.now() - begun, !outcome);
    handlers.service->note_served(peer, outcome.is(kGroupAway) || outcome.is(kNotServing));
  }
  if (!outcome) co_return fail(to_wire(outcome.error()));
  co_return outcome;
}

bool runs_again_if_resent(uint16_t rpc) {
  bool runs_again = false;
  AllRpcs::find(rpc,
                [&]<class Rpc>(Rpc) { runs_again = Rpc::kTraits.resent == Resent::kRunsAgain; });
  return runs_again;
}

}  // namespace rdmafs::fs
