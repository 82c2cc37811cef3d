# The volume that ctest leaves out: OneBrick or ThreeReplicas. Each round has a shorter limit of its
# own, which says where it is stuck.
rdmafs_test(chaos_test LABEL chaos TIMEOUT 3600 FILTER "-Chaos.ThreeReplicas"
  SOURCES
    chaos_test.cpp
    checker.cpp
    checker_test.cpp
    disk.cpp
    etcd_test.cpp
    faults.cpp
    harness_test.cpp
    history.cpp
    network.cpp
    plan.cpp
    testbed.cpp
    workers.cpp
  LIBRARIES rdmafs_test_etcd)
