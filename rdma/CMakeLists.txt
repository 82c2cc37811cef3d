pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs librdmacm)

add_library(rdmafs_rdma STATIC
  verbs/listing_thread.cpp
  verbs/system_host.cpp
  verbs/system_verbs.cpp
  link/arena.cpp
  link/budget.cpp
  link/bulk_pool.cpp
  link/connection.cpp
  link/context.cpp
  link/device.cpp
  link/diagnosis.cpp
  link/driver.cpp
  link/endpoint.cpp
  link/listener.cpp
  link/queues.cpp
  link/rdma_link.cpp
  link/sizing.cpp
  link/transport.cpp
  link/wire.cpp
  link/work_queue.cpp
  doctor/checks.cpp)
target_link_libraries(rdmafs_rdma PUBLIC rdmafs_net PkgConfig::verbs PRIVATE PkgConfig::uv)
