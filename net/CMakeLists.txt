find_package(fmt REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
pkg_check_modules(gnutls REQUIRED IMPORTED_TARGET gnutls)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

add_library(rdmafs_net STATIC
  base/address.cpp
  base/buffer.cpp
  base/log.cpp
  base/result.cpp
  base/secret.cpp
  base/small_file.cpp
  base/text.cpp
  base/token.cpp
  loop/loop.cpp
  loop/loop_standby.cpp
  loop/own_threads.cpp
  loop/range_lock.cpp
  loop/scope.cpp
  loop/uv_jobs.cpp
  loop/uv_loop.cpp
  loop/wait.cpp
  link/compressor.cpp
  link/frame_cipher.cpp
  link/link.cpp
  link/sealed_link.cpp
  link/tcp.cpp
  link/tcp_link.cpp
  rpc/call_table.cpp
  rpc/client_session.cpp
  rpc/codec.cpp
  rpc/handshake.cpp
  rpc/key.cpp
  rpc/key_exchange.cpp
  rpc/keyring.cpp
  rpc/notices.cpp
  rpc/probe.cpp
  rpc/rails.cpp
  rpc/rpc.cpp
  rpc/server.cpp
  rpc/server_session.cpp)
target_include_directories(rdmafs_net PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rdmafs_net
  PUBLIC fmt::fmt tl::expected Threads::Threads
  PRIVATE OpenSSL::Crypto OpenSSL::SSL PkgConfig::gnutls PkgConfig::uv
          PkgConfig::xxhash PkgConfig::zstd spdlog::spdlog)

rdmafs_catches_exceptions(SOURCES base/log.cpp)
# It needs the kernel's struct tcp_info, which clashes with the one that libuv brings in.
set_source_files_properties(link/tcp_link.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
