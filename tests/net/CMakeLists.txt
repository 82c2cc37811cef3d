# rdmafs_test_parts(NAME FILE...) compiles test code that several programs link.
function(rdmafs_test_parts name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC rdmafs_sim PRIVATE rdmafs_test_main)
  target_precompile_headers(${name} REUSE_FROM rdmafs_test_main)
endfunction()

rdmafs_test_parts(rdmafs_test_rigs link/link_rig.cpp)
rdmafs_test_parts(rdmafs_link_contract link/link_contract.cpp)
rdmafs_test_parts(rdmafs_test_world rpc/world.cpp)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
rdmafs_test(net_test
  SOURCES
    link/links_test.cpp
    link/sealed_link_test.cpp
    loop/uv_loop_test.cpp
    rpc/codec_test.cpp
    rpc/handshake_test.cpp
    rpc/schedule_test.cpp
    rpc/session_test.cpp
  LIBRARIES rdmafs_link_contract rdmafs_test_rigs rdmafs_test_world OpenSSL::Crypto PkgConfig::uv
  TIMEOUT 300)
