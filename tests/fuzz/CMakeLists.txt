add_executable(fuzzer fuzz.cpp parsers.cpp sessions.cpp strangers.cpp)
target_link_libraries(fuzzer PRIVATE rdmafs_options)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

# libFuzzer steers by the coverage of the code under test.
foreach(target fuzzer rdmafs_net rdmafs_options)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

# ctest runs each briefly. docs/testing.md has the command for a long run.
foreach(name exchange handshake key options reply request sealed stream volume)
  add_test(NAME Fuzz.${name} COMMAND fuzzer -seed=1 -max_total_time=8 -verbosity=0
           -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict)
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 120 ENVIRONMENT RDMAFS_FUZZ=${name})
endforeach()
