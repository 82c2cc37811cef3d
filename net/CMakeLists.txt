find_package(fmt REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)

add_library(rdmafs_net STATIC
  address.cpp
  buffer.cpp
  codec.cpp
  link.cpp
  log.cpp
  loop.cpp
  result.cpp
  scope.cpp
  tcp.cpp
  tcp_link.cpp
  uv_loop.cpp)
target_include_directories(rdmafs_net PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rdmafs_net
  PUBLIC fmt::fmt tl::expected Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::uv spdlog::spdlog)
