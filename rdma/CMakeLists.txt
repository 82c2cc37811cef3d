pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs librdmacm)

add_library(rdmafs_rdma STATIC
  arena.cpp
  connection.cpp
  context.cpp
  diagnosis.cpp
  examination.cpp
  listener.cpp
  pipe.cpp
  queues.cpp
  rdma_link.cpp
  sizing.cpp
  system_host.cpp
  system_verbs.cpp
  transport.cpp
  wire.cpp)
target_link_libraries(rdmafs_rdma PUBLIC rdmafs_net PkgConfig::verbs)
