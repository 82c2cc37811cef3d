add_library(rdmafs_sim STATIC
  adapter_connect.cpp
  adapter_queues.cpp
  fabric.cpp
  memory_network.cpp
  pattern.cpp
  sim_loop.cpp)
target_link_libraries(rdmafs_sim PUBLIC rdmafs_rdma)
