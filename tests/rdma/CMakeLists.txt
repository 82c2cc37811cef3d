rdmafs_test(rdma_test
  SOURCES failures_test.cpp link_test.cpp
  LIBRARIES rdmafs_test_rigs rdmafs_test_world)
