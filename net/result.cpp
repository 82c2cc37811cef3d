#include "net/result.h"

#include <system_error>

namespace rdmafs {

std::string errno_text(int code) { return std::generic_category().message(code); }

std::string Error::text() const { return message.empty() ? errno_text(code) : message; }

}  // namespace rdmafs
