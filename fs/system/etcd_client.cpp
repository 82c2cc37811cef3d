#include "fs/system/etcd_client.h"

#include <openssl/evp.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "fs/protocol/definition.h"
#include "net/base/log.h"
#include "net/loop/loop.h"
#include "net/rpc/key.h"

namespace rdmafs::fs {
namespace {

using Json = nlohmann::json;

using Clock = std::chrono::steady_clock;

/// A request that has had no answer for this long is sent once more.
constexpr Duration kHedgeInterval = 700ms;
constexpr Duration kRequestLimit = 10s;
constexpr std::chrono::milliseconds kPollInterval = 50ms;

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
Result<EtcdClient::Value> parse_answer(const std::string& text) {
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

Result<EtcdClient::Value> value_of(const HttpClient::Answer& answer) {
  return answer.body ? parse_answer(*answer.body) : propagate(answer.body);
}

std::string read_request(const std::string& key) {
  return Json{{"success", Json::array({range_request(key)})}}.dump();
}

bool may_go_on(const EtcdClient::Access& access, Clock::time_point deadline) {
  return Clock::now() < deadline && (access.abandoned == nullptr || !*access.abandoned);
}

Failure no_member_serves(const std::string& reason) {
  return fail(EHOSTUNREACH, "no member of etcd serves this brick ({}); check etcd and its URLs",
              reason);
}

}  // namespace

Result<EtcdClient::Value> EtcdClient::read(const Access& access) {
  return transact(access, read_request(key_));
}

Result<EtcdClient::Value> EtcdClient::swap(const Access& access, const Value& expected,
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

Result<EtcdClient::Value> EtcdClient::transact(const Access& access, const std::string& request) {
  const std::lock_guard lock(mutex_);
  const size_t members = access.urls.size();
  const size_t first = favourite_;
  const auto deadline = Clock::now() + kRequestLimit;
  auto next_attempt = Clock::now();
  std::string reason;
  for (size_t sent = 0; may_go_on(access, deadline) && (sent < members || !requests_.is_idle());) {
    if (Clock::now() >= next_attempt) {
      const size_t member = (first + sent++) % members;
      requests_.post(member, access.urls[member], request, access.identity);
      next_attempt = Clock::now() + kHedgeInterval;
    }
    const auto answer = requests_.next(kPollInterval);
    if (!answer) continue;
    auto value = value_of(*answer);
    if (value) {
      favourite_ = answer->tag;
      requests_.cancel();
      return value;
    }
    // The same one whichever member was asked first, so that the trouble is logged once.
    reason = std::max(reason, fmt::format("{}: {}", without_password(access.urls[answer->tag]),
                                          value.error().text()));
    if (sent < members) next_attempt = Clock::now();
  }
  requests_.cancel();
  requests_.forget_tokens();
  return no_member_serves(
      reason.empty() ? fmt::format("none answers within {} s", kRequestLimit / 1s) : reason);
}

std::vector<Result<EtcdClient::Value>> EtcdClient::read_from_each(const Access& access) {
  const std::lock_guard lock(mutex_);
  std::vector<Result<Value>> values(access.urls.size(), fail(ETIMEDOUT));
  for (size_t member = 0; member < values.size(); ++member)
    requests_.post(member, access.urls[member], read_request(key_), access.identity);
  const auto begun = Clock::now();
  for (auto deadline = begun + kRequestLimit;
       may_go_on(access, deadline) && !requests_.is_idle();) {
    const auto answer = requests_.next(kPollInterval);
    if (!answer) continue;
    values[answer->tag] = value_of(*answer);
    if (values[answer->tag])
      deadline = std::min(deadline, Clock::now() + 1s + (Clock::now() - begun));
  }
  requests_.cancel();
  return values;
}

Result<> EtcdClient::check_cluster(const Access& access, bool needs_all) {
  if (access.urls.size() < 2) return {};
  const auto values = read_from_each(access);
  std::vector<size_t> answered;
  for (size_t member = 0; member < values.size(); ++member) {
    if (values[member]) {
      answered.push_back(member);
    } else if (needs_all) {
      return fail(EHOSTUNREACH,
                  "{} does not serve this brick: {}; start it, or see `rdmafs volume set etcd`",
                  without_password(access.urls[member]), values[member].error().text());
    }
  }
  const auto is_like_first = [&](size_t member) {
    return values[member]->has_value() && *values[member] == *values[answered.front()];
  };
  if (answered.size() < 2 || std::ranges::all_of(answered, is_like_first)) return {};
  return probe(access, answered.front());
}

// Clusters that were set up alike have the same id, so only what they hold tells them apart.
Result<> EtcdClient::probe(const Access& access, size_t through) const {
  EtcdClient mark(fmt::format("{}/probe-{}", key_, to_hex(random_token())));
  const Access first{{access.urls[through]}, access.identity, access.abandoned};
  if (auto written = mark.swap(first, std::nullopt, "probe"); !written) return propagate(written);
  const auto values = mark.read_from_each(access);
  const Json removal{{"request_delete_range", {{"key", to_base64(mark.key_)}}}};
  std::ignore = mark.transact(
      first, Json{{"success", Json::array({removal, range_request(mark.key_)})}}.dump());
  for (size_t member = 0; member < values.size(); ++member) {
    if (!values[member] || *values[member]) continue;
    return fail(
        kSplitEtcd,
        fmt::format("{} and {} are separate etcd clusters; name only the members of one",
                    without_password(access.urls[through]), without_password(access.urls[member])));
  }
  return {};
}

}  // namespace rdmafs::fs
