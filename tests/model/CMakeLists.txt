add_test(NAME model.replication COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check)
set_tests_properties(model.replication PROPERTIES LABELS model TIMEOUT 600 COST 100)
