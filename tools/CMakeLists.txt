add_library(verbs-setup STATIC common/verbs_setup.c)
target_include_directories(verbs-setup PUBLIC common)
target_link_libraries(verbs-setup PUBLIC dverbs-headers PkgConfig::IBVERBS ${CMAKE_DL_LIBS})

dverbs_helper_program(check-worker check/direct_api.c check/side.c check/trials.c check/verbs_api.c)
target_link_libraries(check-worker PRIVATE verbs-setup dverbs)

add_executable(dverbs-command
	bench.c
	bench_job.c
	bench_table.c
	check.c
	devices.c
	enable.c
	explain.c
	host.c
	host_files.c
	info.c
	main.c
	perf.c
	perf_rank.c
	perf_socket.c
	run.c
	run_preload.c
	run_simulator.c
	subprocess.c
	text.c
)
target_link_libraries(dverbs-command PRIVATE verbs-setup dverbs dvlink PkgConfig::JANSSON m)
set_target_properties(dverbs-command PROPERTIES OUTPUT_NAME dverbs)
add_dependencies(dverbs-command dverbs-sim dverbs-shim check-worker)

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
	add_library(dverbs-foreign-leaks MODULE run_foreign_leaks.c)
	target_compile_options(dverbs-foreign-leaks PRIVATE -fno-sanitize=all)
	target_link_options(dverbs-foreign-leaks PRIVATE -fno-sanitize=all)
	add_dependencies(dverbs-command dverbs-foreign-leaks)
endif()
set_source_files_properties(run_preload.c PROPERTIES COMPILE_DEFINITIONS
	"DVERBS_PRIVATE_DIR=\"${private_dir}\";DVERBS_SANITIZER_RUNTIME=\"${sanitizer_runtime}\"")
