add_test(NAME package.deb COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR})
set_tests_properties(package.deb PROPERTIES LABELS package TIMEOUT 120)
