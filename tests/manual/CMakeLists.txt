# manual_test(NAME [PAGE FILE] [SETUP COMMAND] [CHECK COMMAND] [SKIP PATTERN]): see `check`.
function(manual_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PAGE;SETUP;CHECK;SKIP" "")
  if(NOT arg_PAGE)
    set(arg_PAGE docs/${name}.md)
  endif()
  add_test(NAME Manual.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR}
    ${arg_PAGE} "${arg_SETUP}" "${arg_CHECK}" "${arg_SKIP}")
  set_tests_properties(Manual.${name} PROPERTIES LABELS volume TIMEOUT 300)
endfunction()

# The README offers three volumes to choose from. CI itself runs its first two commands.
set(first "^tools/|^tests/")
manual_test(README.one-brick PAGE README.md SKIP "${first}|create"
  SETUP "on s1 'mkdir /srv/data && echo old >/srv/data/file'" CHECK "grep old /mnt/file")
manual_test(README.striped PAGE README.md SKIP "${first}|/srv|/mnt|replica"
  SETUP "start_blank_bricks s1 s2 s3" CHECK "rdmafs volume info s1:/vol | grep 'striped over 3'")
manual_test(README.mirrored PAGE README.md SKIP "${first}|/srv|/mnt|striped"
  SETUP "start_blank_bricks s1 s2 s3 && start_etcd" CHECK "rdmafs volume info s1:/vol | grep 'replica 3'")

manual_test(adding-copies SETUP "start_volume && start_etcd")
manual_test(adding-servers)
manual_test(backups)
manual_test(from-glusterfs CHECK "cmp /mnt/file /mnt/rdmafs/file"
  SETUP "start_volume && mkdir /mnt/gluster /mnt/rdmafs && cp /mnt/file /mnt/gluster")
manual_test(monitoring SETUP "start_volume && on s2 'rdmafs s1:/vol /mnt'"
  CHECK "curl -f s3:9117/metrics | grep rdmafs_ && curl -f s4:9118/metrics | grep rdmafs_brick_link")
manual_test(mounting SETUP "start_volume && umount /mnt")
manual_test(options SETUP "on s1 'mkdir /srv/brick'" CHECK "touch /mnt/file")
manual_test(removing-servers
  SETUP "start_volume && start_blank_bricks s2 s3 && rdmafs volume add-brick s1:/vol s2 s3 &&
    rdmafs volume rebalance s1:/vol --wait")
manual_test(replacing-a-brick)
# start_etcd runs the page's own command for etcd. Promoting needs a group that has lost its copies,
# so it is in tests/volume.
manual_test(replication SETUP start_etcd SKIP "^apt-get|^etcd|^  --|promote" CHECK "touch /mnt/file")
manual_test(reshaping)
manual_test(scrubbing)
manual_test(security
  SETUP "start_volume && rdmafs subvolume create /mnt/data && ln -s $PWD/lab.key /etc/rdmafs")
manual_test(subvolumes SETUP "start_volume && mkdir /mnt/home && echo alice:x:1234:1234::: >>/etc/passwd")
manual_test(trash)
manual_test(troubleshooting SKIP doctor) # It finds no RDMA here. Lab.Tour runs it.
manual_test(volumes SETUP true SKIP rescue CHECK "touch /mnt/file") # Manual.backups rescues.
