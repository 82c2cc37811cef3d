#include "fs/system/http_client.h"

#include <curl/curl.h>

#include <algorithm>

namespace rdmafs::fs {
namespace {

constexpr size_t kMaxAnswerBytes = 64 << 10;

size_t collect_answer(char* bytes, size_t /*one*/, size_t size, void* answer) {
  auto& text = *static_cast<std::string*>(answer);
  return text.append(bytes, size).size() <= kMaxAnswerBytes ? size : 0;
}

}  // namespace

HttpClient::HttpClient()
    : multi_(curl_multi_init(), [](void* multi) { curl_multi_cleanup(multi); }) {}

void HttpClient::post(size_t tag, const std::string& url, const std::string& body, const Tls& tls,
                      const std::string& authorization) {
  Request& request = requests_.emplace_back(Request{tag,
                                                    url.starts_with("https"),
                                                    {nullptr, curl_slist_free_all},
                                                    {curl_easy_init(), curl_easy_cleanup}});
  CURL* curl = request.curl.get();
  if (!authorization.empty()) {
    request.headers.reset(curl_slist_append(nullptr, ("Authorization: " + authorization).c_str()));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, request.headers.get());
  }
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect_answer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &request.answer);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Cancelling does not wait for a name server.
  // Over HTTP/2, a connection that has gone silent would be used again.
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  for (const auto& [option, path] :
       {std::pair(CURLOPT_CAINFO, &tls.ca_file), std::pair(CURLOPT_SSLCERT, &tls.cert_file),
        std::pair(CURLOPT_SSLKEY, &tls.key_file)}) {
    if (!path->empty()) curl_easy_setopt(curl, option, path->c_str());
  }
  curl_multi_add_handle(multi_.get(), curl);
}

std::optional<HttpClient::Answer> HttpClient::next(std::chrono::milliseconds limit) {
  if (auto ended = take_ended()) return ended;
  curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(limit.count()), nullptr);
  return take_ended();
}

std::optional<HttpClient::Answer> HttpClient::take_ended() {
  int count = 0;
  curl_multi_perform(multi_.get(), &count);
  const CURLMsg* message = curl_multi_info_read(multi_.get(), &count);
  if (message == nullptr) return std::nullopt;
  const auto request = std::ranges::find(requests_, message->easy_handle,
                                         [](const Request& one) { return one.curl.get(); });
  Answer answer{request->tag, std::move(request->answer)};
  if (const CURLcode code = message->data.result; code != CURLE_OK) {
    const bool blames_tls =
        request->uses_tls && code != CURLE_COULDNT_CONNECT && code != CURLE_COULDNT_RESOLVE_HOST;
    answer.body =
        fail(EIO, "{}{}", curl_easy_strerror(code),
             blames_tls ? ", so see to etcd.ca-file, etcd.cert-file and etcd.key-file" : "");
  }
  curl_multi_remove_handle(multi_.get(), request->curl.get());
  requests_.erase(request);
  return answer;
}

void HttpClient::cancel() {
  for (const Request& request : requests_)
    curl_multi_remove_handle(multi_.get(), request.curl.get());
  requests_.clear();
}

}  // namespace rdmafs::fs
