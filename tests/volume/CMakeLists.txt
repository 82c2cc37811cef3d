rdmafs_test(volume_test LABEL volume TIMEOUT 3600
  SOURCES failover_test.cpp heal_test.cpp manage_test.cpp stripe_test.cpp watching_test.cpp
  LIBRARIES rdmafs_cluster)
