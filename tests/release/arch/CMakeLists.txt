# aarch64.sh, which needs more tools, is run by buildlib/release_checks.sh.

add_library(direct-paths MODULE direct_paths.c)
target_link_libraries(direct-paths PRIVATE dverbs)

# It reads optimised code, and the debug information that says where each instruction came from.
if(CMAKE_BUILD_TYPE STREQUAL "RelWithDebInfo" AND NOT DVERBS_SANITIZE)
	dverbs_script_test(arch.fences fences.sh ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} objdump)
endif()
