rdmafs_test(message_test LABEL compat
  SOURCES frames_test.cpp messages_test.cpp recording.cpp
  LIBRARIES rdmafs_store rdmafs_rdma)
rdmafs_test(stored_volume_test LABEL compat SOURCES stored_volume_test.cpp LIBRARIES rdmafs_cluster)

set(release_1 ${PROJECT_BINARY_DIR}/release-1)
add_test(NAME upgrade.build_release_1
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-release e5ce1624dfea07653ae6aefc4d77b00070f8de64 ${release_1})
set_tests_properties(upgrade.build_release_1
  PROPERTIES LABELS upgrade FIXTURES_SETUP release_1 RUN_SERIAL ON TIMEOUT 1200)
rdmafs_test(upgrade_test LABEL upgrade FIXTURE release_1 TIMEOUT 600
  SOURCES upgrade_test.cpp LIBRARIES rdmafs_cluster)
add_dependencies(upgrade_test librdmafs)
target_compile_definitions(upgrade_test PRIVATE
  RDMAFS_RELEASE_1_BIN_DIR="${release_1}/bin" RDMAFS_LIBRARY_DIR="$<TARGET_FILE_DIR:librdmafs>")
