install(FILES rdmafs.8 rdmafs-brick.8 mount.rdmafs.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
foreach(program rdmafs rdmafs-brick)
  install(FILES completion.bash RENAME ${program}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()

# rdmafs is mount(8)'s helper when it is run by these names. mount(8) looks for helpers only in
# /sbin, which is /usr/sbin, so an installation in /usr/local puts its links there.
install(CODE "
  set(folder \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_SBINDIR}\")
  set(program ../${CMAKE_INSTALL_BINDIR}/rdmafs)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr/local)
    set(folder /usr/sbin)
    set(program ../local/${CMAKE_INSTALL_BINDIR}/rdmafs)
  endif()
  file(MAKE_DIRECTORY \"\$ENV{DESTDIR}\${folder}\")
  foreach(type rdmafs fuse.rdmafs)
    file(CREATE_LINK \${program} \"\$ENV{DESTDIR}\${folder}/mount.\${type}\" SYMBOLIC)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${folder}/mount.\${type}\")
  endforeach()")

install(FILES rdmafs-brick@.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/README.md alerts.yml TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The rdmafs maintainers")
set(CPACK_PACKAGE_DESCRIPTION "It has the server, the FUSE client and the tools that manage volumes.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "fuse3, ibverbs-providers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS rdma-core) # It loads the drivers at boot.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "etcd-server, libuv1-dev")
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_REQUIRES "fuse3, libibverbs")
set(CPACK_RPM_PACKAGE_SUGGESTS rdma-core)
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none")
# Other packages own these folders.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
  /usr/sbin /usr/share/man /usr/share/man/man8 /usr/share/bash-completion
  /usr/share/bash-completion/completions /usr/lib/systemd /usr/lib/systemd/system
  /usr/${CMAKE_INSTALL_LIBDIR} /usr/${CMAKE_INSTALL_LIBDIR}/pkgconfig /usr/${CMAKE_INSTALL_LIBDIR}/cmake)
include(CPack)
