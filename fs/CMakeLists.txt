add_library(rdmafs_options STATIC
  options/mount_words.cpp
  options/option_table.cpp
  options/options.cpp
  options/volume_address.cpp)
target_link_libraries(rdmafs_options PUBLIC rdmafs_net)

# What clients and bricks share.
add_library(rdmafs_fs STATIC
  protocol/definition.cpp
  protocol/dirty_item.cpp
  protocol/key_table.cpp
  protocol/layout.cpp
  protocol/lock_set.cpp
  protocol/outcomes.cpp
  cluster/brick_connection.cpp
  cluster/group_connection.cpp
  cluster/pass_fetcher.cpp
  cluster/subvolume_list.cpp
  cluster/volume_connection.cpp)
target_link_libraries(rdmafs_fs PUBLIC rdmafs_options)

pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
add_library(rdmafs_store STATIC
  store/audit.cpp
  store/client_records.cpp
  store/contents.cpp
  store/file_flags.cpp
  store/freeze.cpp
  store/layouts.cpp
  store/moves.cpp
  store/objects.cpp
  store/open_files.cpp
  store/root_reserve.cpp
  store/store.cpp
  store/stripe_guard.cpp
  store/scrub/digests.cpp
  store/scrub/file_check.cpp
  store/trash_logs.cpp
  store/tree.cpp
  store/tree_walk.cpp
  store/disk/local_file.cpp
  store/format/brick_directory.cpp
  store/format/definition_file.cpp
  store/format/record_file.cpp
  store/format/stored_keys.cpp
  store/format/stripe_labels.cpp
  store/format/superblock.cpp
  store/format/view_file.cpp
  store/ids/file_cache.cpp
  store/ids/file_table.cpp
  store/ids/id_labels.cpp
  store/ids/intents.cpp
  store/ids/rebuild.cpp
  store/subvolume/accounts.cpp
  store/subvolume/counting.cpp
  store/subvolume/recount.cpp
  store/subvolume/subvolumes.cpp)
target_link_libraries(rdmafs_store
  PUBLIC rdmafs_fs
  PRIVATE PkgConfig::toml PkgConfig::xxhash)
rdmafs_catches_exceptions(SOURCES store/format/definition_file.cpp)

add_library(rdmafs_replica STATIC
  replica/backup.cpp
  replica/backup_tracker.cpp
  replica/in_sync_set_manager.cpp
  replica/member_role.cpp
  replica/primary.cpp
  replica/replay.cpp
  replica/replica.cpp
  replica/replica_state.cpp
  replica/replicated_replies.cpp
  replica/election/candidacy.cpp
  replica/election/founder_key.cpp
  replica/election/rules.cpp
  replica/election/view_store.cpp
  replica/heal/dirty_log.cpp
  replica/heal/heal_scan.cpp
  replica/heal/heal_source.cpp
  replica/heal/heal_target.cpp
  replica/heal/outside_changes.cpp
  replica/heal/progress_file.cpp)
target_link_libraries(rdmafs_replica PUBLIC rdmafs_store PRIVATE PkgConfig::xxhash)

add_library(rdmafs_brick STATIC
  brick/brick.cpp
  brick/brick_requests.cpp
  brick/client_admin.cpp
  brick/client_registry.cpp
  brick/dispatch.cpp
  brick/file_service.cpp
  brick/handle_table.cpp
  brick/lock_table.cpp
  brick/maintenance.cpp
  brick/orphan_collector.cpp
  brick/path_finder.cpp
  brick/replicated_store.cpp
  brick/scrub/mend_part.cpp
  brick/scrub/mender.cpp
  brick/scrub/scrubber.cpp
  brick/trash.cpp
  brick/volume_requests.cpp
  brick/access/access_control.cpp
  brick/access/confinement.cpp
  brick/delegation/delegator.cpp
  brick/delegation/grant_table.cpp
  brick/delegation/holder.cpp
  brick/move/data_move.cpp
  brick/move/file_move.cpp
  brick/move/leftovers.cpp
  brick/move/move_plan.cpp
  brick/move/move_scan.cpp
  brick/move/moving_files.cpp
  brick/move/object_copy.cpp
  brick/stripe/coordinator.cpp
  brick/stripe/data_groups.cpp
  brick/stripe/layout_manager.cpp
  brick/stripe/placement.cpp
  brick/stripe/stripe_sync.cpp
  brick/stripe/stripes.cpp)
target_link_libraries(rdmafs_brick PUBLIC rdmafs_replica PRIVATE PkgConfig::xxhash)

# The real disk, host and etcd behind the seams.
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)
add_library(rdmafs_system STATIC
  system/credentials.cpp
  system/etcd_client.cpp
  system/etcd_gateway.cpp
  system/etcd_requests.cpp
  system/fanotify_watch.cpp
  system/http_client.cpp
  system/linux_disk.cpp
  system/linux_host.cpp
  system/lmdb_index.cpp
  system/mount_identity.cpp)
target_link_libraries(rdmafs_system
  PUBLIC rdmafs_store
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::curl PkgConfig::lmdb)
rdmafs_catches_exceptions(TARGETS rdmafs_system)

# On its own, so that librdmafs links nothing of a brick.
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
add_library(rdmafs_setup STATIC system/setup.cpp)
target_link_libraries(rdmafs_setup PUBLIC rdmafs_options rdmafs_rdma PRIVATE PkgConfig::uv)
