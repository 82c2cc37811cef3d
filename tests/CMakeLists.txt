find_package(GTest REQUIRED)
include(GoogleTest)
add_compile_options(-fexceptions $<$<CONFIG:Release,RelWithDebInfo>:-O1>)

# rdmafs_test(NAME SOURCES FILE... [LIBRARIES TARGET...] [LABEL WORD] [TIMEOUT SECONDS]
#             [FILTER GTEST_FILTER] [FIXTURE NAME] [UNLISTED])
#
# Builds the GoogleTest program bin/NAME and gives ctest each of its cases (or those that FILTER
# matches), by default with the label `unit` and 180 seconds apiece. UNLISTED only builds it, for a
# program that something else runs.
function(rdmafs_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg UNLISTED "LABEL;TIMEOUT;FILTER;FIXTURE" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE rdmafs_test_main ${arg_LIBRARIES})
  target_precompile_headers(${name} REUSE_FROM rdmafs_test_main)
  if(arg_UNLISTED)
    return()
  endif()
  if(NOT arg_LABEL)
    set(arg_LABEL unit)
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 360)
  endif()
  if(arg_FIXTURE)
    set(fixture FIXTURES_REQUIRED ${arg_FIXTURE})
  endif()
  gtest_discover_tests(${name} TEST_FILTER "${arg_FILTER}" NO_PRETTY_VALUES
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT ${arg_TIMEOUT} ${fixture})
endfunction()

set(folders chaos net rdma lab mount volume compat fs client simulation model manual package) # The longest comes first.
if(RDMAFS_SANITIZE STREQUAL "thread")
  set(folders net mount fs) # The tests in rdma/ have one thread.
elseif(RDMAFS_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  list(APPEND folders fuzz)
endif()
foreach(folder support sim ${folders})
  add_subdirectory(${folder})
endforeach()
