#include "net/loop/own_threads.h"

#include <mutex>
#include <utility>
#include <vector>

#include "net/base/detached_thread.h"

namespace rdmafs {
namespace {

/// Belongs to the Ticket, so it is empty or gone once the job is cancelled.
using Done = std::function<void()>;

}  // namespace

struct OwnThreads::Mailbox {
  std::mutex mutex;
  /// Empty once the loop has gone.
  std::function<void()> wake;
  std::vector<std::weak_ptr<Done>> ended;
};

struct OwnThreads::Errand {
  static void* run(void* argument) {
    const std::unique_ptr<Errand> errand(static_cast<Errand*>(argument));
    std::exchange(errand->work, nullptr)();
    Mailbox& mailbox = *errand->mailbox;
    const std::lock_guard lock(mailbox.mutex);
    mailbox.ended.push_back(errand->done);
    if (mailbox.wake) mailbox.wake();
    return nullptr;
  }

  std::function<void()> work;
  std::weak_ptr<Done> done;
  std::shared_ptr<Mailbox> mailbox;
};

class OwnThreads::Ticket final : public Job {
 public:
  Ticket(Loop& loop, std::function<void()> work, Done done, std::shared_ptr<Mailbox> mailbox)
      : done_(std::make_shared<Done>(std::move(done))),
        errand_(std::make_unique<Errand>(Errand{std::move(work), done_, std::move(mailbox)})),
        retry_(loop, [this] { start(); }) {
    start();
  }

 private:
  void start() {
    if (!start_detached_thread(Errand::run, errand_.get())) return retry_.start(20ms);
    std::ignore = errand_.release();
  }

  const std::shared_ptr<Done> done_;
  std::unique_ptr<Errand> errand_;  // Until a thread has it.
  Timer retry_;
};

OwnThreads::OwnThreads(std::function<void()> wake) : mailbox_(std::make_shared<Mailbox>()) {
  mailbox_->wake = std::move(wake);
}

OwnThreads::~OwnThreads() {
  const std::lock_guard lock(mailbox_->mutex);
  mailbox_->wake = nullptr;
}

std::unique_ptr<Job> OwnThreads::submit(Loop& loop, std::function<void()> work,
                                        std::function<void()> done) {
  return std::make_unique<Ticket>(loop, std::move(work), std::move(done), mailbox_);
}

void OwnThreads::deliver() {
  std::vector<std::weak_ptr<Done>> ended;
  {
    const std::lock_guard lock(mailbox_->mutex);
    ended.swap(mailbox_->ended);
  }
  for (const auto& job : ended) {
    if (const auto done = job.lock()) (*done)();
  }
}

}  // namespace rdmafs
