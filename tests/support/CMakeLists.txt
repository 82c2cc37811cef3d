string(COMPARE NOTEQUAL "${RDMAFS_SANITIZE}" "" sanitized)

# GoogleTest's headers cost more than most test files do, so they are compiled once.
add_library(rdmafs_test_main OBJECT main.cpp)
target_link_libraries(rdmafs_test_main PUBLIC rdmafs_net GTest::gmock)
target_compile_definitions(rdmafs_test_main PUBLIC
  RDMAFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  RDMAFS_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  RDMAFS_SANITIZED=${sanitized})
target_precompile_headers(rdmafs_test_main PRIVATE
  <gmock/gmock.h> <gtest/gtest.h> <fmt/core.h> <tl/expected.hpp>
  <chrono> <coroutine> <deque> <future> <list> <random> <span>)

# For tests that run the programs themselves.
add_library(rdmafs_cluster STATIC
  capture.cpp cluster.cpp etcd.cpp files.cpp injection.cpp loop_disk.cpp process.cpp sandbox.cpp)
target_link_libraries(rdmafs_cluster PRIVATE rdmafs_test_main)
target_precompile_headers(rdmafs_cluster REUSE_FROM rdmafs_test_main)
