#include "fs/replica/etcd.h"

#include <curl/curl.h>
#include <openssl/evp.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "net/log.h"

namespace rdmafs::fs {
namespace {

using Json = nlohmann::json;

constexpr long kConnectLimitMs = 700;
constexpr long kRequestLimitMs = 1500;
constexpr size_t kMaxAnswerBytes = 64 << 10;

std::string to_base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string from_base64(const std::string& text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  const auto padding = static_cast<int>(text.size() - (text.find_last_not_of('=') + 1));
  bytes.resize(std::max(size - padding, 0));
  return bytes;
}

Json range_request(const std::string& key) {
  return {{"request_range", {{"key", to_base64(key)}}}};
}

/// Every transaction here ends by reading the key.
Result<EtcdKey::Value> parse_answer(const std::string& text) {
  const Json answer = Json::parse(text, nullptr, false);
  try {
    const Json& range = answer.at("responses").back().at("response_range");
    if (!range.contains("kvs")) return std::nullopt;
    return from_base64(range["kvs"].at(0).value("value", ""));
  } catch (const Json::exception&) {
    const bool explained =
        answer.is_object() && answer.contains("message") && answer["message"].is_string();
    return fail(EPROTO, "{}",
                printable(explained ? answer["message"].get<std::string>() : text).substr(0, 200));
  }
}

size_t collect_answer(char* bytes, size_t /*one*/, size_t size, void* answer) {
  auto& text = *static_cast<std::string*>(answer);
  return text.append(bytes, size).size() <= kMaxAnswerBytes ? size : 0;
}

}  // namespace

EtcdKey::EtcdKey(std::string key)
    : key_(std::move(key)), curl_(curl_easy_init(), curl_easy_cleanup) {}

Result<EtcdKey::Value> EtcdKey::read(const Access& access) {
  return transact(access, Json{{"success", Json::array({range_request(key_)})}}.dump());
}

Result<EtcdKey::Value> EtcdKey::swap(const Access& access, const Value& expected,
                                     const std::string& wanted) {
  const std::string key = to_base64(key_);
  const Json test = expected
                        ? Json{{"key", key}, {"target", "VALUE"}, {"value", to_base64(*expected)}}
                        : Json{{"key", key}, {"target", "VERSION"}, {"version", "0"}};
  const Json put{{"request_put", {{"key", key}, {"value", to_base64(wanted)}}}};
  return transact(access, Json{{"compare", Json::array({test})},
                               {"success", Json::array({put, range_request(key_)})},
                               {"failure", Json::array({range_request(key_)})}}
                              .dump());
}

Result<EtcdKey::Value> EtcdKey::transact(const Access& access, const std::string& request) {
  const std::lock_guard lock(mutex_);
  std::string reason;
  for (size_t tried = 0; tried < access.urls.size(); ++tried, ++favourite_) {
    const std::string& url = access.urls[favourite_ % access.urls.size()];
    const auto answer = post(access, url, request);
    auto value = answer ? parse_answer(*answer) : propagate(answer);
    if (value) return value;
    // The same one whichever member was asked first, so that the trouble is logged once.
    reason = std::max(reason, fmt::format("{}: {}", url, value.error().text()));
  }
  return fail(EHOSTUNREACH, "no member of etcd serves this brick ({}); check etcd and its URLs",
              reason);
}

Result<std::string> EtcdKey::post(const Access& access, const std::string& url,
                                  const std::string& body) {
  CURL* curl = curl_.get();
  if (curl == nullptr) return fail(ENOMEM);
  std::string answer;
  const std::string target = url.substr(0, url.find_last_not_of('/') + 1) + "/v3/kv/txn";
  curl_easy_setopt(curl, CURLOPT_URL, target.c_str());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect_answer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, kConnectLimitMs);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, kRequestLimitMs);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  // Over HTTP/2, a connection that has gone silent would be used again.
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  for (const auto& [option, path] :
       {std::pair(CURLOPT_CAINFO, &access.ca_file), std::pair(CURLOPT_SSLCERT, &access.cert_file),
        std::pair(CURLOPT_SSLKEY, &access.key_file)}) {
    if (!path->empty()) curl_easy_setopt(curl, option, path->c_str());
  }
  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_OK) return answer;
  const bool tls =
      url.starts_with("https") && code != CURLE_COULDNT_CONNECT && code != CURLE_OPERATION_TIMEDOUT;
  return fail(EIO, "{}{}", curl_easy_strerror(code),
              tls ? ", so see to etcd.ca-file, etcd.cert-file and etcd.key-file" : "");
}

}  // namespace rdmafs::fs
