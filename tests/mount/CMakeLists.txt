# `here` runs on one brick. `any_volume` runs again, striped and replicated.
set(here "-PowerCut.*:Quota.*:Export.*") # Those run in the lab.
set(any_volume "Model.*:HandOver.*:Features.*:Data.*:Delegations.ASecondEpoch*:Delegations.AClosed*:Delegations.AFrozen*:Sharing.*:Names.*:Permissions.*:Tools.*:*Locks.*:*Lease.*")
if(RDMAFS_SANITIZE STREQUAL "thread")
  set(here "Model.MountsThatCacheNoNames*:Data.*:Delegations.AClosed*:Durability.*:Library.*:Metrics.*:Restart.*:HandOver.*")
  set(any_volume "Data.*")
elseif(RDMAFS_SANITIZE)
  string(APPEND here ":Scale.AWalk*") # ASan holds freed memory back.
  set(any_volume "Model.MountsThatCacheNoNames*:Data.*")
endif()

# Each test has a shorter limit of its own, which says where it is stuck.
rdmafs_test(mount_test LABEL mount TIMEOUT 3600 FILTER "${here}"
  SOURCES
    command_test.cpp
    convention_test.cpp
    cost_test.cpp
    data_test.cpp
    feature_test.cpp
    delegation_test.cpp
    durability_test.cpp
    hand_over_test.cpp
    library_test.cpp
    lock_test.cpp
    metrics_test.cpp
    model_test.cpp
    name_test.cpp
    quota_test.cpp
    restart_test.cpp
    scale_test.cpp
    sharing_test.cpp
  LIBRARIES librdmafs rdmafs_cluster)

function(run_on_shape name shape left_out)
  gtest_discover_tests(mount_test TEST_PREFIX ${name}. TEST_FILTER "${any_volume}-${left_out}"
    NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS volume TIMEOUT 3600 ENVIRONMENT RDMAFS_TEST_SHAPE=${shape})
endfunction()
run_on_shape(Striped 3x1 Data.CopyFileRangeStaysOnTheBrick)
run_on_shape(Replicated 1x3 Names.ExistingFiles*)
if(NOT RDMAFS_SANITIZE)
  set(any_volume "Model.MountsThatCacheNoNames*:Data.*:Delegations.AClosed*:Features.*:Names.*:*Locks.*")
  run_on_shape(InSubvolume 2x1-subvolume Data.CopyFileRangeStaysOnTheBrick:Names.ExistingFiles*)
endif()

if(NOT RDMAFS_SANITIZE)
  add_test(NAME lab.mounts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-lab $<TARGET_FILE:mount_test>)
  set_tests_properties(lab.mounts PROPERTIES LABELS lab TIMEOUT 900 RUN_SERIAL ON)
endif()
