set(elsewhere "PowerCut.*:Quota.*")
if(RDMAFS_SANITIZE)
  string(APPEND elsewhere ":Scale.AWalk*") # ASan holds freed memory back.
endif()

# Each test has a shorter limit of its own, which says where it is stuck.
rdmafs_test(mount_test LABEL mount TIMEOUT 3600 FILTER "-${elsewhere}"
  SOURCES
    command_test.cpp
    cost_test.cpp
    data_test.cpp
    durability_test.cpp
    lock_test.cpp
    model_test.cpp
    name_test.cpp
    restart_test.cpp
    scale_test.cpp
    sharing_test.cpp
  LIBRARIES rdmafs_cluster)

add_test(NAME lab.mounts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-lab $<TARGET_FILE:mount_test>)
set_tests_properties(lab.mounts PROPERTIES LABELS lab TIMEOUT 900 RUN_SERIAL ON)
