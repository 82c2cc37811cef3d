#include "fs/system/credentials.h"

#include <linux/capability.h>
#include <semaphore.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>
#include <utility>

#include "net/base/immovable.h"

namespace rdmafs::fs {
namespace {

/// Makes every permitted capability effective, after giving up those in `dropped` for good.
void raise_capabilities(uint32_t dropped = 0) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return;
  sets[0].permitted &= ~dropped;
  for (auto& set : sets) set.effective = set.permitted;
  ::syscall(SYS_capset, &header, sets.data());
}

struct User {
  uint32_t uid = 0;
  uint32_t gid = 0;

  bool operator==(const User&) const = default;
};

User own_user() {
  static const User own{::geteuid(), ::getegid()};
  return own;
}

/// For this thread.
void become(User user) {
  ::setfsgid(user.gid);
  ::setfsuid(user.uid);
  if (user.uid != 0) raise_capabilities();  // setfsuid() has lowered those that concern files.
}

/// A thread that runs functions for one other thread, which waits meanwhile. It does nothing else,
/// so it stays the last user until another comes.
class HelperThread : Immovable {
 public:
  ~HelperThread() {
    work_ = nullptr;
    begun_.post();
    thread_.join();
  }

  void run(User user, const std::function<void()>& work) {
    user_ = user;
    work_ = &work;
    begun_.post();
    ended_.wait();
  }

 private:
  /// Unlike std::binary_semaphore, it makes one system call on each side.
  class Signal : Immovable {
   public:
    Signal() { ::sem_init(&semaphore_, 0, 0); }
    ~Signal() { ::sem_destroy(&semaphore_); }
    void post() { ::sem_post(&semaphore_); }
    void wait() {
      while (::sem_wait(&semaphore_) != 0) continue;  // A signal handler has run.
    }

   private:
    sem_t semaphore_{};
  };

  void serve() {
    User current = own_user();
    for (begun_.wait(); work_ != nullptr; begun_.wait()) {
      if (std::exchange(current, user_) != user_) {
        become(own_user());  // An id that the kernel refuses must not leave the last user's.
        become(user_);
      }
      (*work_)();
      ended_.post();
    }
  }

  Signal begun_;
  Signal ended_;
  User user_;
  const std::function<void()>* work_ = nullptr;
  std::thread thread_{[this] { serve(); }};
};

}  // namespace

void act_as(uint32_t uid, uint32_t gid, const std::function<void()>& work) {
  const User user{uid, gid};
  if (user == own_user()) return work();
  thread_local const bool is_first_thread = ::gettid() == ::getpid();
  if (is_first_thread) {
    static HelperThread helper;
    return helper.run(user, work);
  }
  become(user);
  work();
  become(own_user());
}

void submit_to_quotas() { raise_capabilities(CAP_TO_MASK(CAP_SYS_RESOURCE)); }

}  // namespace rdmafs::fs
