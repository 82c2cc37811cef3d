add_library(rdmafs_options STATIC
  option_table.cpp
  options.cpp
  volume_address.cpp)
target_link_libraries(rdmafs_options PUBLIC rdmafs_net)
