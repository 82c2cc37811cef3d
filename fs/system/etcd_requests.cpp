#include "fs/system/etcd_requests.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "net/base/small_file.h"
#include "net/base/text.h"

namespace rdmafs::fs {
namespace {

constexpr size_t kLargestCredentialsFile = 4096;

std::string endpoint(const std::string& url, std::string_view call) {
  return fmt::format("{}/v3/{}", url.substr(0, url.find_last_not_of('/') + 1), call);
}

/// Empty unless the answer is an object that has this text.
std::string text_field(const std::string& answer, const char* name) {
  const auto json = nlohmann::json::parse(answer, nullptr, false);
  const bool has_it = json.is_object() && json.contains(name) && json[name].is_string();
  return has_it ? json[name].get<std::string>() : "";
}

// etcd gives these refusals different codes, each of which it shares with other errors.
bool asks_for_login(const std::string& answer) {
  const std::string message = text_field(answer, "message");
  return message.ends_with("user name is empty") || message.ends_with("invalid auth token") ||
         message.ends_with("revision of auth store is old") ||
         message.ends_with("revision in header is old") || message.ends_with("permission denied");
}

Result<std::string> login_request(const std::string& path) {
  const auto text = read_small_file(AT_FDCWD, path, kLargestCredentialsFile);
  if (!text) return propagate(text, "cannot read etcd.credentials-file " + path);
  const std::string_view line = trimmed(*text);
  const size_t colon = line.find(':');
  if (colon == 0 || colon == line.npos || printable(line) != line)
    return fail(EINVAL, "{} must have one line, USER:PASSWORD, in UTF-8", path);
  return nlohmann::json{{"name", trimmed(line.substr(0, colon))},
                        {"password", line.substr(colon + 1)}}
      .dump();
}

}  // namespace

void EtcdRequests::post(size_t tag, const std::string& url, const std::string& body,
                        const Identity& identity) {
  exchanges_.push_back({tag, url, body, identity});
  send(exchanges_.size() - 1);
}

void EtcdRequests::send(size_t index) {
  const Exchange& exchange = exchanges_[index];
  http_.post(index, endpoint(exchange.url, "kv/txn"), exchange.body, exchange.identity.tls,
             tokens_[exchange.url]);
}

Result<> EtcdRequests::log_in(size_t index) {
  Exchange& exchange = exchanges_[index];
  const auto request = login_request(exchange.identity.credentials_file);
  if (!request) return propagate(request);
  exchange.step = Exchange::Step::kLogin;
  tokens_.erase(exchange.url);
  http_.post(index, endpoint(exchange.url, "auth/authenticate"), *request, exchange.identity.tls,
             "");
  return {};
}

Result<> EtcdRequests::take_token(size_t index, const std::string& answer) {
  Exchange& exchange = exchanges_[index];
  const std::string token = text_field(answer, "token");
  if (token.empty() || printable(token) != token) {
    return fail(EACCES, "the login from {} fails: {:.200}", exchange.identity.credentials_file,
                printable(text_field(answer, "message")));
  }
  tokens_[exchange.url] = token;
  exchange.step = Exchange::Step::kLastAttempt;
  send(index);
  return {};
}

std::optional<HttpClient::Answer> EtcdRequests::next(std::chrono::milliseconds limit) {
  auto answer = http_.next(limit);
  if (!answer) return answer;
  const size_t index = std::exchange(answer->tag, exchanges_[answer->tag].tag);
  const Exchange& exchange = exchanges_[index];
  if (!answer->body || exchange.step == Exchange::Step::kLastAttempt) return answer;
  const bool is_login = exchange.step == Exchange::Step::kLogin;
  if (!is_login && !asks_for_login(*answer->body)) return answer;

  const Result<> goes_on =
      is_login ? take_token(index, *answer->body)
      : exchange.identity.credentials_file.empty()
          ? fail(EACCES, "it asks for a user, so set etcd.credentials-file on each brick")
          : log_in(index);
  if (goes_on) return std::nullopt;
  answer->body = propagate(goes_on);
  return answer;
}

void EtcdRequests::cancel() {
  http_.cancel();
  exchanges_.clear();
}

}  // namespace rdmafs::fs
