# The libfabric provider. Built on the oldest headers, one binary serves every later release.
pkg_check_modules(LIBFABRIC IMPORTED_TARGET GLOBAL libfabric>=1.17)
if(NOT LIBFABRIC_FOUND)
	message(STATUS "libfabric's headers are not installed, so its provider is left out")
	return()
endif()

add_library(dvlink-fi MODULE
	provider.c info.c domain.c av.c mr.c endpoint.c
	message_calls.c send.c receive.c multi_receive.c rma.c atomic.c atomic_math.c control.c
	progress.c cq.c counter.c eq.c wait.c)
set(map ${CMAKE_CURRENT_SOURCE_DIR}/libdvlink-fi.map)
set_target_properties(dvlink-fi PROPERTIES LINK_DEPENDS ${map}
	LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libfabric)
target_compile_options(dvlink-fi PRIVATE -fvisibility=hidden -fno-plt -fno-tree-slp-vectorize)
target_link_options(dvlink-fi PRIVATE LINKER:--version-script=${map})
target_link_libraries(dvlink-fi PRIVATE dvlink dverbs-common PkgConfig::LIBFABRIC Threads::Threads)
target_compile_definitions(dvlink-fi PRIVATE
	DVERBS_MAJOR=${PROJECT_VERSION_MAJOR} DVERBS_MINOR=${PROJECT_VERSION_MINOR})
