#include "net/rpc/handshake.h"

#include <algorithm>

#include "net/loop/scope.h"
#include "net/rpc/key_exchange.h"

namespace rdmafs {
namespace {

/// Both halves of Hello as they were sent, so that fields unknown to one side are signed too.
struct Transcript {
  std::string hello;
  std::string answer;

  [[nodiscard]] std::string of(const std::string& role, const Buffer& payload) const {
    return encode(role) + encode(hello) + encode(answer) + std::string(payload.view());
  }
};

constexpr const char* kClientRole = "rdmafs client";
constexpr const char* kServerRole = "rdmafs brick";

Prove::Request signed_proof(const Key& key, const Transcript& transcript, const char* role,
                            const std::string& message) {
  const Buffer payload = Buffer::copy_of(message);
  return {key.sign(transcript.of(role, payload)), payload};
}

Failure wrong_version(uint32_t oldest, uint32_t newest, const Hello::Request& client) {
  return fail(EPROTONOSUPPORT,
              "it speaks protocol {} to {} and this client {} to {}; upgrade the older side",
              oldest, newest, client.oldest_version, client.newest_version);
}

Failure unproved_server() {
  return fail(EACCES, "it could not prove that it has the key; check that it is your brick");
}

Secret pre_shared_key(const Key& key) { return key.sign("rdmafs pre-shared key"); }

// ---- The client

Result<Hello::Reply> check_terms(const Hello::Request& hello, const Result<Packed>& answer) {
  auto terms = unpack<Hello::Reply>(answer);
  if (!terms && terms.code() != EPROTONOSUPPORT && terms.code() != EACCES) {
    return fail(terms.code(), "{}; check that the port is rdmafs-brick's, and see its log",
                terms.error().text());
  }
  if (!terms) return terms;
  if (terms->version < kOldestProtocol || terms->version > kNewestProtocol)
    return wrong_version(terms->version, terms->version, hello);
  if ((hello.features & ~terms->features & Hello::kMustEncrypt) != 0) {
    return fail(EPROTONOSUPPORT,
                "it does not offer encryption, which is required; upgrade it, or look for what "
                "changes the traffic on the way");
  }
  return terms;
}

Task<Result<Secret>> ask_for_secret(Link& link, const Key& key) {
  KeyExchange tls(pre_shared_key(key), LinkEnd::kDialled);
  Buffer received;
  for (int round = 0; round < 2; ++round) {
    const auto message = tls.step(received.view());
    if (!message) co_return unproved_server();
    const auto request = pack_request<ExchangeKeys>({{}, Buffer::copy_of(*message)});
    const auto answer = co_await exchange(link, request);
    if (!answer) co_return propagate(answer);
    received = answer->payload;
  }
  const auto secret = tls.secret();
  if (!secret) co_return unproved_server();
  co_return *secret;
}

Task<Result<Welcome>> prove_and_join(Loop& loop, LinkPtr& link, const Key& key, Join join,
                                     bool must_encrypt) {
  const Hello::Request hello{
      .features = Hello::kCanEncrypt | (must_encrypt ? Hello::kMustEncrypt : 0),
      .nonce = loop.token(),
      .key = key.identity()};
  const PackedRequest packed_hello = pack_request<Hello>(hello);
  const auto answer = co_await exchange(*link, packed_hello);
  const auto terms = check_terms(hello, answer);
  if (!terms) co_return propagate(terms);
  if ((terms->features & Hello::kMustEncrypt) != 0) {
    const auto secret = co_await ask_for_secret(*link, key);
    if (!secret) co_return propagate(secret);
    link = seal(loop, std::move(link), *secret, LinkEnd::kDialled);
  }

  const Transcript transcript{packed_hello.body, answer->body};
  const auto ours = pack_request<Prove>(signed_proof(key, transcript, kClientRole, encode(join)));
  const auto verdict = co_await exchange(*link, ours);
  const auto theirs = unpack<Prove::Reply>(verdict);
  if (!theirs) co_return propagate(theirs);
  if (!key.verify(transcript.of(kServerRole, theirs->payload), theirs->signature))
    co_return unproved_server();
  link->trust_peer();
  co_return decode<Welcome>(theirs->payload.view());
}

// ---- The server

Task<Result<Packed>> expect(Link& link, uint16_t rpc) {
  auto frame = co_await link.receive();
  if (!frame) co_return propagate(frame);
  auto received = parse_request(std::move(*frame));
  if (!received || received->header.rpc != rpc) co_return malformed();
  co_return std::move(received->request);
}

Failure refuse(Link& link, Failure why) {
  link.send(reply_frame(0, 0, why));
  return why;
}

Failure wrong_key() {
  return fail(EACCES,
              "the client's key is not the brick's; copy the brick's key file to the client, or "
              "name the right one with key-file");
}

Result<Hello::Reply> choose_terms(const Hello::Request& hello, bool requires_encryption) {
  const uint32_t version = std::min(hello.newest_version, kNewestProtocol);
  if (version < std::max(hello.oldest_version, kOldestProtocol))
    return wrong_version(kOldestProtocol, kNewestProtocol, hello);
  if (requires_encryption && (hello.features & Hello::kCanEncrypt) == 0) {
    return fail(EPROTONOSUPPORT,
                "the volume requires encryption, which this client does not offer; upgrade rdmafs "
                "on the client");
  }
  const uint64_t required = requires_encryption ? Hello::kMustEncrypt : 0;
  return Hello::Reply{version,
                      (hello.features & (Hello::kCanEncrypt | Hello::kMustEncrypt)) | required};
}

Task<Result<Secret>> answer_for_secret(Link& link, const Key& key) {
  KeyExchange tls(pre_shared_key(key), LinkEnd::kAccepted);
  for (int round = 0; round < 2; ++round) {
    const auto request = co_await expect(link, ExchangeKeys::kId);
    if (!request) co_return propagate(request);
    const auto message = tls.step(request->payload.view());
    if (!message) co_return refuse(link, wrong_key());
    link.send(reply_frame(0, 0, pack(ExchangeKeys::Reply{{}, Buffer::copy_of(*message)})));
  }
  const auto secret = tls.secret();
  if (!secret) co_return malformed();
  co_return *secret;
}

}  // namespace

Task<Result<Welcome>> shake_hands(Loop& loop, LinkPtr& link, Key key, Join join,
                                  bool must_encrypt) {
  auto handshake = prove_and_join(loop, link, key, std::move(join), must_encrypt);
  auto welcome = co_await within(loop, kHandshakeLimit, std::move(handshake));
  const std::string context = "cannot use the brick at " + link->peer().text();
  if (!welcome) {
    co_return fail(ETIMEDOUT,
                   "{}: it accepts connections but does not answer as rdmafs; check that the port "
                   "is rdmafs-brick's, and that the brick is not stopped",
                   context);
  }
  if (!*welcome) co_return propagate(*welcome, context);
  co_return std::move(*welcome);
}

Task<Result<>> answer_handshake(Loop& loop, LinkPtr& link, Admission admission) {
  const auto packed_hello = co_await expect(*link, Hello::kId);
  const auto hello = unpack<Hello::Request>(packed_hello);
  if (!hello) co_return propagate(hello);
  auto terms = choose_terms(*hello, admission.requires_encryption);
  const auto key = terms ? admission.find_key(hello->key) : propagate(terms);
  if (!key) co_return refuse(*link, propagate(key));
  terms->nonce = loop.token();
  const Packed answer = pack(*terms);
  link->send(reply_frame(0, 0, answer));
  if ((terms->features & Hello::kMustEncrypt) != 0) {
    const auto secret = co_await answer_for_secret(*link, *key);
    if (!secret) co_return propagate(secret);
    link = seal(loop, std::move(link), *secret, LinkEnd::kAccepted);
  }

  const Transcript transcript{packed_hello->body, answer.body};
  const auto packed_proof = co_await expect(*link, Prove::kId);
  const auto theirs = unpack<Prove::Request>(packed_proof);
  if (!theirs) co_return propagate(theirs);
  if (!key->verify(transcript.of(kClientRole, theirs->payload), theirs->signature))
    co_return refuse(*link, wrong_key());
  link->trust_peer();
  const auto join = decode<Join>(theirs->payload.view());
  if (!join) co_return propagate(join);
  const auto welcome = admission.admit(*join, key->identity());
  if (!welcome) co_return refuse(*link, propagate(welcome));
  link->send(
      reply_frame(0, 0, pack(signed_proof(*key, transcript, kServerRole, encode(*welcome)))));
  co_return {};
}

}  // namespace rdmafs
