#pragma once

#include <pthread.h>

#include <csignal>

namespace rdmafs {

/// Returns false if no thread can be had. The thread takes no signals: one would interrupt a
/// driver, and they belong to the program's own threads.
inline bool start_detached_thread(void* (*body)(void*), void* argument) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int code = ::pthread_create(&thread, nullptr, body, argument);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (code == 0) ::pthread_detach(thread);
  return code == 0;
}

}  // namespace rdmafs
