rdmafs_test(message_test LABEL compat
  SOURCES frames_test.cpp messages_test.cpp recording.cpp
  LIBRARIES rdmafs_fs rdmafs_rdma)
rdmafs_test(stored_volume_test LABEL compat SOURCES stored_volume_test.cpp LIBRARIES rdmafs_cluster)
