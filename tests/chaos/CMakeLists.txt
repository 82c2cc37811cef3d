# Each round has a shorter limit of its own, which says where it is stuck. The restart tests cover
# one brick in less time.
rdmafs_test(chaos_test LABEL chaos TIMEOUT 3600 FILTER "-Chaos.OneBrick"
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
  LIBRARIES rdmafs_cluster)
