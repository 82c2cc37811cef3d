#include "net/rpc/key_exchange.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace rdmafs {
namespace {

/// The key has been named before TLS begins, so this is always the same.
constexpr std::string_view kPskIdentity = "rdmafs";
constexpr std::string_view kExporterLabel = "EXPORTER-rdmafs-link";
constexpr const char* kSuiteName = "TLS_AES_128_GCM_SHA256";
constexpr std::array<uint8_t, 2> kSuiteId{0x13, 0x01};

/// OpenSSL takes a pre-shared key in the form of a session.
SSL_SESSION* make_psk_session(SSL* connection) {
  const auto& key = *static_cast<const Secret*>(SSL_get_app_data(connection));
  SSL_SESSION* session = SSL_SESSION_new();
  insist_on(session != nullptr &&
            SSL_SESSION_set1_master_key(session, key.data(), key.size()) == 1 &&
            SSL_SESSION_set_cipher(session, SSL_CIPHER_find(connection, kSuiteId.data())) == 1 &&
            SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1);
  return session;
}

int offer_psk(SSL* connection, const EVP_MD* /*digest*/, const uint8_t** identity, size_t* size,
              SSL_SESSION** session) {
  *identity = reinterpret_cast<const uint8_t*>(kPskIdentity.data());
  *size = kPskIdentity.size();
  *session = make_psk_session(connection);
  return 1;
}

int find_psk(SSL* connection, const uint8_t* /*identity*/, size_t /*size*/, SSL_SESSION** session) {
  *session = make_psk_session(connection);
  return 1;
}

SSL_CTX* make_tls_context() {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  insist_on(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
            SSL_CTX_set_ciphersuites(context, kSuiteName) == 1 &&
            SSL_CTX_set1_groups_list(context, "X25519") == 1 &&
            SSL_CTX_set_num_tickets(context, 0) == 1);
  SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_psk_use_session_callback(context, offer_psk);
  SSL_CTX_set_psk_find_session_callback(context, find_psk);
  return context;
}

SSL_CTX* tls_context() {
  static SSL_CTX* const kContext = make_tls_context();
  return kContext;
}

}  // namespace

void KeyExchange::Free::operator()(SSL* connection) const { SSL_free(connection); }

KeyExchange::KeyExchange(const Secret& pre_shared_key, LinkEnd end)
    : pre_shared_key_(pre_shared_key), connection_(SSL_new(tls_context())) {
  BIO* incoming = BIO_new(BIO_s_mem());
  BIO* outgoing = BIO_new(BIO_s_mem());
  insist_on(connection_ && incoming != nullptr && outgoing != nullptr &&
            SSL_set_app_data(connection_.get(), &pre_shared_key_) == 1);
  SSL_set_bio(connection_.get(), incoming, outgoing);
  (end == LinkEnd::kDialled ? SSL_set_connect_state : SSL_set_accept_state)(connection_.get());
}

Result<std::string> KeyExchange::step(std::string_view received) {
  SSL* connection = connection_.get();
  BIO_write(SSL_get_rbio(connection), received.data(), static_cast<int>(received.size()));
  ERR_clear_error();
  const int status = SSL_get_error(connection, SSL_do_handshake(connection));
  ERR_clear_error();
  if (status != SSL_ERROR_NONE && status != SSL_ERROR_WANT_READ) return fail(EACCES);
  std::string answer(BIO_ctrl_pending(SSL_get_wbio(connection)), '\0');
  BIO_read(SSL_get_wbio(connection), answer.data(), static_cast<int>(answer.size()));
  return answer;
}

// A server that shows a certificate in place of the key gets this far too, and is not "reused".
std::optional<Secret> KeyExchange::secret() const {
  SSL* connection = connection_.get();
  if (SSL_is_init_finished(connection) != 1 || SSL_session_reused(connection) != 1) return {};
  Secret secret{};
  insist_on(SSL_export_keying_material(connection, secret.data(), secret.size(),
                                       kExporterLabel.data(), kExporterLabel.size(), nullptr, 0,
                                       0) == 1);
  return secret;
}

}  // namespace rdmafs
