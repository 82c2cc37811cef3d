add_library(rdmafs_client STATIC
  file_data.cpp
  files.cpp
  handle_pool.cpp
  inode.cpp
  lister.cpp
  listing.cpp
  locks.cpp
  metadata.cpp
  names.cpp
  paths.cpp
  volume.cpp
  writer.cpp)
target_link_libraries(rdmafs_client PUBLIC rdmafs_fs)

pkg_check_modules(fuse REQUIRED IMPORTED_TARGET fuse3>=3.14)

add_library(rdmafs_fuse STATIC
  fuse/attribute_operations.cpp
  fuse/call.cpp
  fuse/channel.cpp
  fuse/data_operations.cpp
  fuse/listing_operations.cpp
  fuse/lock_operations.cpp
  fuse/mount.cpp
  fuse/name_operations.cpp
  fuse/nodes.cpp
  fuse/opening_operations.cpp)
target_link_libraries(rdmafs_fuse PUBLIC rdmafs_client PRIVATE PkgConfig::fuse)
