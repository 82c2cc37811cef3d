# libFuzzer steers by the coverage of the code under test.
foreach(library rdmafs_net rdmafs_options)
  target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

add_library(rdmafs_fuzz OBJECT fuzz.cpp)
target_link_libraries(rdmafs_fuzz PUBLIC rdmafs_options)
target_compile_options(rdmafs_fuzz PUBLIC -fsanitize=fuzzer-no-link)
target_link_options(rdmafs_fuzz PUBLIC -fsanitize=fuzzer)

# ctest runs each briefly. docs/testing.md has the command for a long run.
foreach(name handshake options stream volume)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE rdmafs_fuzz)
  add_test(NAME Fuzz.${name} COMMAND ${name}_fuzzer -seed=1 -runs=50000 -verbosity=0
           -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict)
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 300)
endforeach()
