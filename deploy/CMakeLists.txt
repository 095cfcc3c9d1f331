set(shared ${CMAKE_INSTALL_DATADIR}/bulkhead)
install(TARGETS bulkhead)
install(DIRECTORY DESTINATION ${CMAKE_INSTALL_FULL_SYSCONFDIR}/bulkhead/projects)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME bulkhead)
install(DIRECTORY ../docs ../policy/examples DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ../README.md ../CHANGELOG.md ../SECURITY.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES prometheus/alerts.yml prometheus/dashboard.json slurm/template.yaml DESTINATION ${shared})
install(PROGRAMS package/node.sh DESTINATION ${shared})

foreach(unit bulkhead.service bulkhead-forward.service bulkhead-gateway.service)
    configure_file(systemd/${unit}.in ${unit} @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${unit} DESTINATION lib/systemd/system)
endforeach()
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME bulkhead.conf)

if(TARGET spank_bulkhead)
    install(TARGETS spank_bulkhead DESTINATION ${CMAKE_INSTALL_LIBDIR}/bulkhead)
    configure_file(slurm/plugstack.conf.in plugstack.conf @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/plugstack.conf DESTINATION ${shared})
endif()

file(GLOB docs CONFIGURE_DEPENDS ../docs/*.md)
add_custom_command(OUTPUT man/man1/bulkhead.1.gz DEPENDS bulkhead package/man.sh ${docs}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/man.sh $<TARGET_FILE:bulkhead> ${PROJECT_SOURCE_DIR}/docs man
            policy.5 tutorial.7 glossary.7 run.7 coding-agents.7 containers.7 denials.7 fleet.7 packages.7 slurm.7 migration.7 runbook.7 agent.8 gateway.8)
add_custom_target(man ALL DEPENDS man/man1/bulkhead.1.gz)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man/ DESTINATION ${CMAKE_INSTALL_MANDIR})

set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/package)
execute_process(COMMAND git log -1 "--format=%an <%ae>;%aD" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE last_commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
list(APPEND last_commit "The bulkhead project" "")
list(POP_FRONT last_commit CPACK_PACKAGE_CONTACT changed)
configure_file(package/changelog.in changelog @ONLY)
install(FILES package/copyright ${CMAKE_CURRENT_BINARY_DIR}/changelog DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(CODE "execute_process(COMMAND gzip -9nf \$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DOCDIR}/changelog)")
foreach(package libcli11-dev libexpected-dev libfmt-dev nlohmann-json3-dev) # whose headers are compiled in
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB RPM)
set(CPACK_PACKAGE_VENDOR "The bulkhead project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "kernel-enforced file isolation between projects on shared storage")
set(CPACK_PACKAGE_DESCRIPTION "The node agent, its commands and the Slurm plugin.")
set(CPACK_DEBIAN_DEBUGINFO_PACKAGE ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libsystemd0, libmicrohttpd12t64 | libmicrohttpd12") # loaded only when needed
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libpq5)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${scripts}/debian/postinst ${scripts}/debian/prerm)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_REQUIRES "libsystemd.so.0()(64bit), libmicrohttpd.so.12()(64bit)")
set(CPACK_RPM_PACKAGE_RECOMMENDS "libpq.so.5()(64bit)")
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${scripts}/rpm/post.sh)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${scripts}/rpm/preun.sh)
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/systemd /usr/lib/systemd/system /usr/lib/sysusers.d
    /usr/share/bash-completion /usr/share/bash-completion/completions /usr/share/man /usr/share/man/man1 /usr/share/man/man5
    /usr/share/man/man7 /usr/share/man/man8 /usr/${CMAKE_INSTALL_LIBDIR})
include(CPack)
