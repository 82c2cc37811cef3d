rdmafs_test(verbs_test UNLISTED
  SOURCES verbs_test.cpp
  LIBRARIES rdmafs_link_contract rdmafs_test_rigs)

rdmafs_test(rdma_mount_test LABEL mount TIMEOUT 200 FILTER "Doctor.*:Bench.*"
  SOURCES copy_thread_test.cpp doctor_test.cpp rdma_mount_test.cpp rdma_outage_test.cpp
    rdma_volume_test.cpp
  LIBRARIES rdmafs_cluster)

add_library(loop_copies MODULE loop_copies.cpp)
target_compile_options(loop_copies PRIVATE -fno-builtin)
add_dependencies(rdma_mount_test loop_copies)
target_compile_definitions(rdma_mount_test PRIVATE RDMAFS_LOOP_COPIES="$<TARGET_FILE:loop_copies>")

# A boot takes a while, so each of these tests is one boot with many cases.
function(rdmafs_lab_test name fabric)
  add_test(NAME Lab.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rdma-lab ${ARGN})
  set_tests_properties(Lab.${name} PROPERTIES LABELS lab TIMEOUT 1200 RUN_SERIAL ON
    ENVIRONMENT "LAB_FABRIC=${fabric};LAB_TIMEOUT=1100"
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

rdmafs_lab_test(Verbs roce verbs_test)
rdmafs_lab_test(VerbsOnIwarp iwarp verbs_test)
# Packet loss can lock Soft-RoCE up; docs/testing.md has the command for that case.
rdmafs_lab_test(RdmaMounts roce rdma_mount_test --gtest_filter=-Doctor.*:*PacketLoss)
# It has the command for all cases on iWARP, too.
rdmafs_lab_test(RdmaMountsOnIwarp iwarp rdma_mount_test
  --gtest_filter=*BytesCross*:*SmallestPools:*BlackHole*:*RideOut*)
rdmafs_lab_test(Tour roce tour)
