# The programs behind compare.sh: one driver, linked with each library in turn.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(link-idle-peers idle_peers.c)
target_link_libraries(link-idle-peers PRIVATE dvlink)

add_library(link-bench OBJECT measure.c)
add_executable(link-bench-dvlink dvlink.c)
target_link_libraries(link-bench-dvlink PRIVATE link-bench dvlink)
if(TARGET peer-libfabric)
	add_executable(link-bench-libfabric libfabric.c)
	target_link_libraries(link-bench-libfabric PRIVATE link-bench peer-libfabric)
endif()
if(TARGET peer-uct)
	add_executable(link-bench-ucx ucx.c)
	target_link_libraries(link-bench-ucx PRIVATE
		link-bench peer-uct ${DVERBS_MPI_PREFIX}/lib/libucp.so.0)
endif()
