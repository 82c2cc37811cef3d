rdmafs_test(volume_test LABEL volume TIMEOUT 3600
  SOURCES
    address_test.cpp
    client_test.cpp
    copies_test.cpp
    disk_error_test.cpp
    disk_test.cpp
    encryption_test.cpp
    failover_test.cpp
    freeze_test.cpp
    heal_test.cpp
    home_test.cpp
    key_test.cpp
    manage_test.cpp
    move_test.cpp
    repair_test.cpp
    restore_test.cpp
    rotation_test.cpp
    scrub_test.cpp
    space_test.cpp
    stripe_test.cpp
    subvolume_test.cpp
    trash_test.cpp
    waiting_test.cpp
    watching_test.cpp
  LIBRARIES rdmafs_cluster)
