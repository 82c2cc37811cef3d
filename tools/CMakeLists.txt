find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

pkg_check_modules(httpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(mount REQUIRED IMPORTED_TARGET mount)
add_library(rdmafs_tools STATIC
  common/cli.cpp
  common/date.cpp
  common/metrics_endpoint.cpp
  common/metrics_page.cpp
  common/mounts.cpp)
target_link_libraries(rdmafs_tools
  PUBLIC rdmafs_setup
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::httpd PkgConfig::mount)

# What an administrator's commands do, apart from their arguments. The simulation runs it too.
add_library(rdmafs_admin STATIC
  admin/admin.cpp
  admin/client_list.cpp
  admin/console.cpp
  admin/upkeep/freezing.cpp
  admin/upkeep/scrubbing.cpp
  admin/upkeep/trash_restore.cpp
  admin/upkeep/trash_view.cpp
  admin/copy_check.cpp
  admin/copy_repair.cpp
  admin/fsck.cpp
  admin/junction_check.cpp
  admin/keys/issued_keys.cpp
  admin/keys/rotation.cpp
  admin/link_search.cpp
  admin/new_bricks.cpp
  admin/reshape/copies.cpp
  admin/reshape/data_moves.cpp
  admin/reshape/reshaping.cpp
  admin/subvolume_edits.cpp
  admin/tree_session.cpp
  admin/volume_check.cpp
  admin/volume_edits.cpp)
target_link_libraries(rdmafs_admin PUBLIC rdmafs_fs)

pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
add_executable(rdmafs
  admin/bench.cpp
  admin/client_command.cpp
  admin/doctor.cpp
  admin/fabric_report.cpp
  admin/fsck_command.cpp
  admin/keys/key_command.cpp
  admin/rescue.cpp
  admin/rescue_sources.cpp
  admin/reshape/reshape_command.cpp
  admin/subvolume_command.cpp
  admin/upkeep/trash_command.cpp
  admin/upkeep/upkeep_command.cpp
  admin/volume_command.cpp
  admin/volume_reports.cpp
  admin/volume_words.cpp
  mount/caller_tables.cpp
  mount/hand_over.cpp
  mount/mount_command.cpp
  mount/mount_helper.cpp
  mount/mount_process.cpp
  mount/mount_reports.cpp
  mount/mount_request.cpp
  mount/restart.cpp
  mount/status.cpp
  mount/top.cpp
  rdmafs_main.cpp)
target_link_libraries(rdmafs
  PRIVATE rdmafs_admin rdmafs_fuse rdmafs_system rdmafs_tools nlohmann_json::nlohmann_json
          PkgConfig::systemd)

add_executable(rdmafs-brick brick/main.cpp)
target_link_libraries(rdmafs-brick PRIVATE rdmafs_brick rdmafs_system rdmafs_tools PkgConfig::systemd)

rdmafs_catches_exceptions(TARGETS rdmafs_tools rdmafs)

install(TARGETS rdmafs rdmafs-brick)
add_subdirectory(packaging)
