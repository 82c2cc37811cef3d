#pragma once

#include <map>

#include "fs/system/http_client.h"

namespace rdmafs::fs {

/// Transactions that are sent side by side to members of etcd. It logs in to a member whenever
/// that asks for it, so a token may expire and the password may change.
class EtcdRequests : Immovable {
 public:
  struct Identity {
    HttpClient::Tls tls;
    /// Has USER:PASSWORD. It may be empty.
    std::string credentials_file;
  };

  /// `url` is the member's.
  void post(size_t tag, const std::string& url, const std::string& body, const Identity& identity);
  /// These are as in HttpClient.
  std::optional<HttpClient::Answer> next(std::chrono::milliseconds limit);
  [[nodiscard]] bool is_idle() const { return http_.is_idle(); }
  void cancel();
  /// Call when no member has answered. One that was set up anew can hang on an old token.
  void forget_tokens() { tokens_.clear(); }

 private:
  struct Exchange {
    enum class Step : uint8_t { kFirstAttempt, kLogin, kLastAttempt };

    size_t tag = 0;
    std::string url;
    std::string body;
    Identity identity;
    Step step = Step::kFirstAttempt;
  };

  void send(size_t index);
  Result<> log_in(size_t index);
  Result<> take_token(size_t index, const std::string& answer);

  HttpClient http_;
  /// Their indexes are the tags in `http_`.
  std::vector<Exchange> exchanges_;
  /// By URL, since two URLs may turn out to be of different clusters.
  std::map<std::string, std::string> tokens_;
};

}  // namespace rdmafs::fs
