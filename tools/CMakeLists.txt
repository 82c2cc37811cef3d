find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(rdmafs_tools STATIC
  cli.cpp
  setup.cpp)
target_link_libraries(rdmafs_tools PUBLIC rdmafs_options rdmafs_rdma PRIVATE CLI11::CLI11)

add_executable(rdmafs
  admin.cpp
  bench.cpp
  copy_check.cpp
  doctor.cpp
  fsck.cpp
  mount_command.cpp
  rdmafs_main.cpp
  rescue.cpp
  status.cpp
  volume_command.cpp
  volume_edits.cpp
  volume_reports.cpp)
target_link_libraries(rdmafs
  PRIVATE rdmafs_fuse rdmafs_store rdmafs_tools nlohmann_json::nlohmann_json)

pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
add_executable(rdmafs-brick brick_main.cpp)
target_link_libraries(rdmafs-brick PRIVATE rdmafs_brick rdmafs_tools PkgConfig::systemd)

install(TARGETS rdmafs rdmafs-brick)
add_subdirectory(packaging)
