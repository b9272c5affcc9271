target_sources(dverbs-command PRIVATE libfabric.c preload.c run.c simulator.c)
add_dependencies(dverbs-command dverbs-sim dverbs-shim efa-stand-in mlx5-stand-in)

# `dverbs run` finds what it preloads relative to itself, so that an installation can be moved.
file(RELATIVE_PATH private_dir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/dverbs)

# Instrumented providers can enter an ordinary program only behind their sanitizer's runtime.
set(sanitizer_runtime "")
if(DVERBS_SANITIZE MATCHES "address|thread")
	string(SUBSTRING ${CMAKE_MATCH_0} 0 1 initial)
	if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
		execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=lib${initial}san.so
			OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
	endif()
endif()
if(sanitizer_runtime MATCHES "libasan")
	add_library(dverbs-foreign-leaks MODULE foreign_leaks.c)
	target_compile_options(dverbs-foreign-leaks PRIVATE -fno-sanitize=all)
	target_link_options(dverbs-foreign-leaks PRIVATE -fno-sanitize=all)
	add_dependencies(dverbs-command dverbs-foreign-leaks)
endif()
set_source_files_properties(preload.c TARGET_DIRECTORY dverbs-command PROPERTIES COMPILE_DEFINITIONS
	"DVERBS_PRIVATE_DIR=\"${private_dir}\";DVERBS_SANITIZER_RUNTIME=\"${sanitizer_runtime}\"")

set(providers_of_libfabric "")
if(TARGET dvlink-fi)
	add_dependencies(dverbs-command dvlink-fi)
	set(providers_of_libfabric ${LIBFABRIC_LIBDIR}/libfabric)
endif()
set_source_files_properties(libfabric.c TARGET_DIRECTORY dverbs-command PROPERTIES
	COMPILE_DEFINITIONS "DVERBS_LIBFABRIC_PROVIDERS=\"${providers_of_libfabric}\"")
