set(filter "*")
if(RDMAFS_SANITIZE)
  set(filter "-Grants.OnAMillionFiles*") # It measures the C library's allocator.
endif()

rdmafs_test(fs_test FILTER "${filter}"
  SOURCES
    brick/delegation_test.cpp
    brick/limits_test.cpp
    brick/move_test.cpp
    brick/rights_test.cpp
    brick/served_brick.cpp
    options/options_test.cpp
    protocol/layout_test.cpp
    protocol/lock_set_test.cpp
    replica/election_test.cpp
    replica/states_test.cpp
    store/confinement_test.cpp
    store/disk_contract_test.cpp
    store/inode_info_test.cpp
    store/objects_test.cpp
    store/recovery_test.cpp
    store/side_by_side_test.cpp
  LIBRARIES rdmafs_brick rdmafs_system rdmafs_cluster rdmafs_sim_disk)

add_test(NAME Seams.NoDirectSystemCalls
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-seams $<TARGET_FILE:rdmafs_fs> $<TARGET_FILE:rdmafs_store>
          $<TARGET_FILE:rdmafs_replica> $<TARGET_FILE:rdmafs_brick> $<TARGET_FILE:rdmafs_client>)
set_tests_properties(Seams.NoDirectSystemCalls PROPERTIES LABELS unit)
