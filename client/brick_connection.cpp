#include "client/brick_connection.h"

namespace rdmafs::client {

BrickConnection::BrickConnection(Loop& loop, Dialer& tcp, Address address, Key key, Join join,
                                 Hooks hooks)
    : loop_(loop),
      address_(address),
      restore_(std::move(hooks.restore)),
      changed_(loop),
      session_(loop, tcp, std::move(address), std::move(key), std::move(join),
               {.greeted = [this](const std::string& bytes) { return check_greeting(bytes); },
                .forgotten =
                    [this] {
                      ++sessions_;
                      changed_.notify_all();
                    },
                .notice = std::move(hooks.notice)}),
      restorer_(loop) {}

Task<Result<>> BrickConnection::start(LinkPolicy policy) {
  session_.set_policy(policy);
  auto settled = co_await session_.settle();
  if (settled) restorer_.spawn(keep_restored());
  co_return settled;
}

Task<> BrickConnection::close() {
  restorer_.cancel();
  return session_.close();
}

Result<> BrickConnection::check_greeting(const std::string& bytes) {
  auto greeting = decode<fs::Greeting>(bytes);
  if (!greeting) return propagate(greeting);
  if (greeting_ && greeting_->brick != greeting->brick) {
    return fail(ENODEV,
                "the brick at {} came back empty, or is another one; mount its disk and restart it",
                address_.text());
  }
  if (greeting_ && greeting_->boot != greeting->boot) {
    loop_.log().warn("the brick at {} lost power or had a disk error; unsynced writes may be gone",
                     address_.text());
  }
  greeting_ = std::move(*greeting);
  return {};
}

// Being woken puts this behind the calls that the old session did answer, so what they took is
// already on record when restore_ looks.
Task<> BrickConnection::keep_restored() {
  while (true) {
    const uint64_t session = sessions_;
    if (restore_) co_await restore_();
    restored_ = session;
    changed_.notify_all();
    while (restored_ == sessions_) co_await changed_.wait();
  }
}

// An application sees only the errno, so the brick's words go to the log.
void BrickConnection::explain(std::string_view rpc, const Error& error) {
  if (error.message.empty()) return;
  loop_.log().warn("{} failed on {}: {}", rpc, address_.text(), error.message);
}

}  // namespace rdmafs::client
