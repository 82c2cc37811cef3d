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

/// Makes every permitted capability effective, but CAP_SYS_RESOURCE only if it is wanted.
void set_capabilities(bool exceeds_quotas) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) != 0) return;
  for (auto& set : sets) set.effective = set.permitted;
  if (!exceeds_quotas) sets[0].effective &= ~CAP_TO_MASK(CAP_SYS_RESOURCE);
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

void set_user(User user) {
  ::setfsgid(user.gid);
  ::setfsuid(user.uid);
}

struct Credentials {
  User user = own_user();
  bool exceeds_quotas = false;

  bool operator==(const Credentials&) const = default;
};

/// This thread's.
Credentials& current() {
  thread_local Credentials credentials;
  return credentials;
}

void become(Credentials next) {
  const Credentials last = std::exchange(current(), next);
  if (last == next) return;
  // An id that the kernel refuses must not leave the last user's.
  if (last.user != own_user()) set_user(own_user());
  if (next.user != own_user()) set_user(next.user);
  // setfsuid() lowers the capabilities that concern files.
  if (next.user.uid != 0 || next.exceeds_quotas != last.exceeds_quotas)
    set_capabilities(next.exceeds_quotas);
}

/// A thread that runs functions for one other thread, which waits meanwhile. It does nothing else,
/// so it keeps the last credentials until it is given others.
class HelperThread : Immovable {
 public:
  ~HelperThread() {
    work_ = nullptr;
    begun_.post();
    thread_.join();
  }

  void run(Credentials credentials, const std::function<void()>& work) {
    credentials_ = credentials;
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
    for (begun_.wait(); work_ != nullptr; begun_.wait()) {
      become(credentials_);
      (*work_)();
      ended_.post();
    }
  }

  Signal begun_;
  Signal ended_;
  Credentials credentials_;
  const std::function<void()>* work_ = nullptr;
  std::thread thread_{[this] { serve(); }};
};

void run_with(Credentials credentials, const std::function<void()>& work) {
  const Credentials before = current();
  if (credentials == before) return work();
  thread_local const bool is_first_thread = ::gettid() == ::getpid();
  if (is_first_thread) {
    static HelperThread helper;
    return helper.run(credentials, work);
  }
  become(credentials);
  work();
  become(before);
}

}  // namespace

void act_as(uint32_t uid, uint32_t gid, const std::function<void()>& work) {
  run_with({{uid, gid}, current().exceeds_quotas}, work);
}

void exceed_quotas(const std::function<void()>& work) { run_with({current().user, true}, work); }

void submit_to_quotas() { set_capabilities(false); }

}  // namespace rdmafs::fs
