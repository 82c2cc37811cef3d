rdmafs_test(options_test SOURCES options_test.cpp LIBRARIES rdmafs_options)
