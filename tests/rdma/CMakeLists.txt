rdmafs_test(rdma_test
  SOURCES diagnosis_test.cpp failures_test.cpp link_test.cpp memory_test.cpp
  LIBRARIES rdmafs_test_rigs rdmafs_test_world)
