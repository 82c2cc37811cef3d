#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>
#include <vector>

namespace rdmafs {

/// A failure: an errno for programs and, where a person will read it, one line that names the
/// cause and the remedy.
struct Error {
  int code = EIO;
  std::string message;

  /// The message, or the C library's words for the code if there is none.
  [[nodiscard]] std::string text() const;
};

/// A value or an Error. It cannot be dropped unread.
template <class T = void>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;

  /// The errno, or 0 on success.
  [[nodiscard]] int code() const { return this->has_value() ? 0 : this->error().code; }
};

/// Converts to a failed Result of any type.
using Failure = tl::unexpected<Error>;

inline Failure fail(Error error) { return Failure(std::move(error)); }
inline Failure fail(int code) { return fail(Error{code, {}}); }

template <class... Args>
Failure fail(int code, fmt::format_string<Args...> format, Args&&... args) {
  return fail(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

/// The C library's words for an errno. Unlike strerror, it is safe on any thread.
std::string errno_text(int code);

/// Fails with the current errno, as "what was tried: what the system said".
template <class... Args>
Failure fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  return fail(code, "{}: {}", fmt::format(format, std::forward<Args>(args)...), errno_text(code));
}

/// Passes a failed result's error on to the caller.
template <class T>
Failure propagate(const Result<T>& failed) {
  return fail(failed.error());
}

/// Likewise, as "context: the error's text".
template <class T>
Failure propagate(const Result<T>& failed, std::string_view context) {
  return fail(failed.code(), "{}: {}", context, failed.error().text());
}

template <class T>
Result<> without_value(const Result<T>& result) {
  return result ? Result<>() : propagate(result);
}

template <class T>
Result<> first_failure(const std::vector<Result<T>>& results) {
  for (const Result<T>& result : results) {
    if (!result) return propagate(result);
  }
  return {};
}

/// Turns a system call's return value into a Result.
inline Result<> check(long returned) { return returned < 0 ? fail(errno) : Result<>(); }

}  // namespace rdmafs
