# manual_test(PAGE [SETUP]): see `check`.
function(manual_test page)
  add_test(NAME Manual.${page}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${page}.md "${ARGN}")
  set_tests_properties(Manual.${page} PROPERTIES LABELS volume TIMEOUT 300)
endfunction()

set(blank "'mkdir /srv/brick && (rdmafs-brick /srv/brick &)'")
manual_test(adding-copies start_etcd)
manual_test(adding-servers)
manual_test(backups)
manual_test(mounting)
manual_test(removing-servers "on s2 ${blank} && on s3 ${blank} && rdmafs volume add-brick s1:/vol s2 s3")
manual_test(replacing-a-brick)
manual_test(reshaping)
manual_test(scrubbing)
manual_test(trash)
