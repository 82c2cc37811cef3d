#pragma once

#include <string>

#include "tests/support/process.h"

namespace rdmafs::test {

/// Tampers with a running process's system calls, through strace, for as long as it lives.
class Injection : Immovable {
 public:
  /// `effect` is in strace's words, such as error=EIO or delay_enter=8s; with none, the calls are
  /// only counted. With `paths`, only calls on those files are; */NAME is that name in any folder.
  Injection(const Process& target, const std::string& calls, const std::string& effect,
            const std::vector<std::string>& paths = {});
  ~Injection();

  /// How many such calls there have been.
  [[nodiscard]] size_t count() const;
  /// Whether a call has been made to fail, and has returned.
  [[nodiscard]] bool has_struck() const;

 private:
  const std::string log_;
  Process tracer_;
};

}  // namespace rdmafs::test
