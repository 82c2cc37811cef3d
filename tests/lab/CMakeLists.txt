rdmafs_test(verbs_test UNLISTED
  SOURCES verbs_test.cpp
  LIBRARIES rdmafs_link_contract rdmafs_test_rigs)

# A boot takes a while, so each of these tests is one boot with many cases.
function(rdmafs_lab_test name)
  add_test(NAME lab.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rdma-lab ${ARGN})
  set_tests_properties(lab.${name} PROPERTIES LABELS lab TIMEOUT 900 RUN_SERIAL ON)
endfunction()

rdmafs_lab_test(verbs $<TARGET_FILE:verbs_test>)
