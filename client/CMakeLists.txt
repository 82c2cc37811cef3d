add_library(rdmafs_client STATIC
  volume/delegations.cpp
  volume/file_data.cpp
  volume/files.cpp
  volume/handle_pool.cpp
  volume/inode.cpp
  volume/learnt.cpp
  volume/lister.cpp
  volume/listing.cpp
  volume/locks.cpp
  volume/metadata.cpp
  volume/names.cpp
  volume/paths.cpp
  volume/volume.cpp
  volume/writer.cpp)
target_link_libraries(rdmafs_client PUBLIC rdmafs_fs)

pkg_check_modules(fuse REQUIRED IMPORTED_TARGET fuse3>=3.10)

add_library(rdmafs_fuse STATIC
  fuse/attribute_operations.cpp
  fuse/call.cpp
  fuse/channel.cpp
  fuse/data_operations.cpp
  fuse/flag_operations.cpp
  fuse/kernel_mount.cpp
  fuse/listing_operations.cpp
  fuse/lock_operations.cpp
  fuse/mount.cpp
  fuse/name_operations.cpp
  fuse/nodes.cpp
  fuse/opening_operations.cpp
  fuse/request_reader.cpp
  fuse/resumable_listings.cpp)
target_link_libraries(rdmafs_fuse PUBLIC rdmafs_client PRIVATE PkgConfig::fuse)

add_subdirectory(library)
