pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(rdmafs_machines STATIC
  machines/brick_host.cpp
  machines/client_host.cpp
  machines/etcd.cpp
  machines/fiber.cpp
  machines/network.cpp
  machines/process.cpp)
target_link_libraries(rdmafs_machines
  PUBLIC rdmafs_sim rdmafs_sim_disk rdmafs_brick rdmafs_client rdmafs_admin rdmafs_setup)
# A job that waits for a lock must let the other fibers run. machines/fiber.cpp has the wrappers.
foreach(function pthread_mutex_lock pthread_rwlock_rdlock pthread_rwlock_wrlock
                 _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
  target_link_options(rdmafs_machines INTERFACE LINKER:--wrap=${function})
endforeach()

add_library(rdmafs_workloads STATIC
  workloads/cache_workload.cpp
  workloads/canary.cpp
  workloads/file_model.cpp
  workloads/file_workload.cpp
  workloads/listing_workload.cpp
  workloads/lock_workload.cpp
  workloads/log_workload.cpp
  workloads/name_workload.cpp
  workloads/publish_workload.cpp
  workloads/subvolume_workload.cpp
  workloads/tree_model.cpp
  workloads/workload.cpp)
target_link_libraries(rdmafs_workloads PUBLIC rdmafs_machines)

add_library(rdmafs_simulation OBJECT
  auditor.cpp
  campaign.cpp
  disk_comparison.cpp
  excuses.cpp
  faults/admin_faults.cpp
  faults/disk_faults.cpp
  faults/election_faults.cpp
  faults/holder_faults.cpp
  faults/host_faults.cpp
  faults/key_faults.cpp
  faults/network_faults.cpp
  faults/plan.cpp
  faults/reshaping_faults.cpp
  faults/restore_faults.cpp
  faults/strike.cpp
  faults/upkeep_faults.cpp
  main.cpp
  scenario.cpp
  shape.cpp
  shrink.cpp
  subvolume_counts.cpp
  world.cpp)
target_link_libraries(rdmafs_simulation PUBLIC rdmafs_workloads rdmafs_tools PkgConfig::xxhash)
add_executable(simulator)
target_link_libraries(simulator PRIVATE rdmafs_simulation)
foreach(target rdmafs_machines rdmafs_workloads rdmafs_simulation)
  target_compile_options(${target} PRIVATE -fno-exceptions)
endforeach()

# Several short runs, which fill the time that other tests spend waiting.
set(seeds_each 250)
if(RDMAFS_SANITIZE)
  set(seeds_each 3)
endif()
foreach(part 0 1 2 3)
  math(EXPR first "1 + ${part} * ${seeds_each}")
  add_test(NAME Simulation.FromSeed${first}
    COMMAND simulator --first-seed ${first} --seeds ${seeds_each} --jobs 1)
  set_tests_properties(Simulation.FromSeed${first} PROPERTIES LABELS simulation TIMEOUT 1200 COST 50)
endforeach()

# Volumes whose shape keeps changing. These seeds take four times as long.
math(EXPR seeds_each "${seeds_each} * 2 / 3")
add_test(NAME Simulation.Reshaping COMMAND simulator --first-seed 1000000 --seeds ${seeds_each} --jobs 1)
set_tests_properties(Simulation.Reshaping PROPERTIES LABELS simulation TIMEOUT 1200 COST 50)

# Volumes that keep scrubbing, and have a trash.
math(EXPR seeds_each "${seeds_each} * 2 / 3")
add_test(NAME Simulation.Upkeep COMMAND simulator --first-seed 2000000 --seeds ${seeds_each} --jobs 1)
set_tests_properties(Simulation.Upkeep PROPERTIES LABELS simulation TIMEOUT 1200 COST 50)

if(NOT RDMAFS_SANITIZE)
  include(planted.cmake)
endif()
