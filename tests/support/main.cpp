#include <gmock/gmock.h>

#include <csignal>

int main(int argc, char** argv) {
  // As in the programs themselves, writing to a closed socket is an error and not the end.
  std::signal(SIGPIPE, SIG_IGN);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
