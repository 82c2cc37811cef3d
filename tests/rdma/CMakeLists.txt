set(filter "*")
if(RDMAFS_SANITIZE)
  set(filter "-Scale/Crowd.*") # Minutes each, on one thread. Other tests run the same code.
endif()

rdmafs_test(rdma_test FILTER "${filter}"
  SOURCES doctor/diagnosis_test.cpp link/failures_test.cpp link/hardware_test.cpp
    link/link_test.cpp link/memory_test.cpp link/scale_test.cpp
  LIBRARIES rdmafs_test_rigs rdmafs_test_world)
