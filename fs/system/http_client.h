#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "net/base/immovable.h"
#include "net/base/result.h"

struct curl_slist;

namespace rdmafs::fs {

/// POST requests that run side by side, on the thread that calls next(). It keeps connections and
/// looked-up names from one to the next.
class HttpClient : Immovable {
 public:
  /// Paths of PEM files. Each may be empty.
  struct Tls {
    std::string ca_file;
    std::string cert_file;
    std::string key_file;
  };
  struct Answer {
    size_t tag = 0;
    Result<std::string> body;
  };

  HttpClient();
  ~HttpClient() { cancel(); }

  /// `authorization` is the value of that header, or empty.
  void post(size_t tag, const std::string& url, const std::string& body, const Tls& tls,
            const std::string& authorization);
  /// Blocks until a request has ended, or for about this long.
  std::optional<Answer> next(std::chrono::milliseconds limit);
  [[nodiscard]] bool is_idle() const { return requests_.empty(); }
  /// Drops the requests under way, which may still take effect.
  void cancel();

 private:
  struct Request {
    size_t tag = 0;
    bool uses_tls = false;
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers;
    std::unique_ptr<void, void (*)(void*)> curl;
    std::string answer;
  };

  std::optional<Answer> take_ended();

  std::unique_ptr<void, void (*)(void*)> multi_;
  std::list<Request> requests_;
};

}  // namespace rdmafs::fs
