# What `cmake --install` lays down. docs/install.md shows the layout.

include(CMakePackageConfigHelpers)

set(private_dir ${CMAKE_INSTALL_LIBDIR}/dverbs)
set(staging ${PROJECT_BINARY_DIR}/to-install)

# Lets targets that are installed in a folder find libdverbs, wherever the prefix ends up.
function(dverbs_find_libraries_from folder)
	file(RELATIVE_PATH path ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
	if(DVERBS_RELOCATABLE)
		set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH "$ORIGIN/${path}")
	endif()
endfunction()

function(dverbs_install_pkg_config name description requires)
	set(prefix ${CMAKE_INSTALL_PREFIX})
	if(DVERBS_RELOCATABLE)
		file(RELATIVE_PATH up ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
		string(REGEX REPLACE "/$" "" prefix "\${pcfiledir}/${up}")
	endif()
	file(RELATIVE_PATH libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
	file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
	configure_file(buildlib/library.pc.in ${staging}/lib${name}.pc @ONLY)
	install(FILES ${staging}/lib${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# The folder NAME holds this provider alone, so that the loader can be given one NIC's.
function(dverbs_install_provider name)
	install(TARGETS ${name} ${name}-alias LIBRARY DESTINATION ${private_dir} NAMELINK_SKIP)
	foreach(abi ${DVERBS_PRIVATE_ABIS})
		install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${name}-rdmav${abi}.so
			DESTINATION ${private_dir})
	endforeach()
	foreach(link lib${name}.so.1 lib${name}.so)
		file(CREATE_LINK ../lib${name}.so.1 ${staging}/${link} SYMBOLIC)
		install(FILES ${staging}/${link} DESTINATION ${private_dir}/${name})
	endforeach()
	install(TARGETS ${name}-stand-in DESTINATION ${private_dir}/preload)
endfunction()

foreach(library dverbs dvlink)
	get_target_property(soversion ${library} SOVERSION)
	set_target_properties(${library} PROPERTIES VERSION ${soversion}.${PROJECT_VERSION})
endforeach()
set_target_properties(dverbs-headers PROPERTIES EXPORT_NAME headers)
dverbs_find_libraries_from(${CMAKE_INSTALL_FULL_LIBDIR} dvlink)
install(TARGETS dverbs dvlink dverbs-headers EXPORT dverbs-targets
	INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# Only the mlx5 provider uses that header.
install(DIRECTORY include/dverbs TYPE INCLUDE PATTERN mlx5_movbe.h EXCLUDE)

if(TARGET dvlink-fi)
	dverbs_find_libraries_from(${CMAKE_INSTALL_FULL_LIBDIR}/libfabric dvlink-fi)
	install(TARGETS dvlink-fi DESTINATION ${CMAKE_INSTALL_LIBDIR}/libfabric)
endif()

dverbs_install_pkg_config(dverbs "Direct access to the queues of EFA and mlx5 NICs" libibverbs)
dverbs_install_pkg_config(dvlink "Messages, puts and gets over shared memory, EFA and mlx5" "")

write_basic_package_version_file(${staging}/dverbs-config-version.cmake
	COMPATIBILITY SameMajorVersion)
install(EXPORT dverbs-targets NAMESPACE dverbs:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/dverbs)
install(FILES buildlib/dverbs-config.cmake ${staging}/dverbs-config-version.cmake
	DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/dverbs)

if(DVERBS_TOOLS)
	get_property(providers GLOBAL PROPERTY DVERBS_PROVIDERS)
	foreach(provider ${providers})
		dverbs_install_provider(${provider})
	endforeach()

	get_property(helpers GLOBAL PROPERTY DVERBS_HELPERS)
	list(FILTER helpers INCLUDE REGEX "-worker$") # the others are linked to DVERBS_PEERS
	dverbs_find_libraries_from(${CMAKE_INSTALL_FULL_LIBDIR}/dverbs ${helpers})
	install(TARGETS dverbs-sim dverbs-shim ${helpers} DESTINATION ${private_dir})

	dverbs_find_libraries_from(${CMAKE_INSTALL_FULL_BINDIR} dverbs-command)
	install(TARGETS dverbs-command)
	install(FILES tools/completion.bash RENAME dverbs
		DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()
