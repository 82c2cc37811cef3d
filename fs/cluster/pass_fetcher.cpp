#include "fs/cluster/pass_fetcher.h"

#include "net/loop/backoff.h"

namespace rdmafs::fs {

PassFetcher::Occasion PassFetcher::occasion_of(const BrickConnection& brick) {
  return {brick.greeting() ? brick.greeting()->news.next_key : std::nullopt,
          brick.session_number()};
}

void PassFetcher::review(const std::shared_ptr<BrickConnection>& brick) {
  const Occasion now = occasion_of(*brick);
  if (std::exchange(last_seen_[brick->member().id], now) != now && now.first)
    fetches_.spawn(keep_asking(brick, now));
}

Task<> PassFetcher::keep_asking(std::weak_ptr<BrickConnection> brick, Occasion occasion) {
  Backoff backoff(loop_, 50ms, 2s);
  while (!brick.expired() && occasion_of(*brick.lock()) == occasion) {
    const Member member = brick.lock()->member();
    auto asking = ask(member);
    const auto pass = co_await within(loop_, 10s, std::move(asking));
    if (pass && *pass) {
      const Key key((*pass)->secret, (*pass)->identity);
      if (key != network_.keys.current()) network_.keys.set_next(key);
      co_return;
    }
    co_await backoff.pause();
  }
}

// In a session of its own, since the client's may not be encrypted.
Task<Result<GetPass::Reply>> PassFetcher::ask(Member brick) {
  const Join join{loop_.token()};
  BrickConnection session(loop_, network_, std::move(brick), join);
  const auto opened = co_await session.open();
  if (!opened) co_return propagate(opened);
  session.start([](const Greeting& /*greeting*/) { return LinkPolicy(); });
  const GetPass::Request request{client_secret_};
  auto pass = co_await session.call<GetPass>(request);
  co_await session.close();
  co_return pass;
}

}  // namespace rdmafs::fs
