add_library(rdmafs_options STATIC
  option_table.cpp
  options.cpp
  volume_address.cpp)
target_link_libraries(rdmafs_options PUBLIC rdmafs_net)

# What clients and bricks share.
add_library(rdmafs_fs STATIC lock_set.cpp)
target_link_libraries(rdmafs_fs PUBLIC rdmafs_options)

pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(rdmafs_brick STATIC
  brick/brick.cpp
  brick/lock_table.cpp
  brick/roster.cpp
  store/brick_directory.cpp
  store/contents.cpp
  store/credentials.cpp
  store/file_cache.cpp
  store/file_table.cpp
  store/id_index.cpp
  store/ledger.cpp
  store/local_file.cpp
  store/open_files.cpp
  store/rebuild.cpp
  store/record_file.cpp
  store/store.cpp
  store/tree.cpp)
target_link_libraries(rdmafs_brick
  PUBLIC rdmafs_fs
  PRIVATE PkgConfig::lmdb PkgConfig::toml PkgConfig::xxhash)
