# The workers of `dverbs bench`: one for the paths on libibverbs, and one for each peer.
add_library(bench-rounds STATIC measure.c worker.c)
target_link_libraries(bench-rounds PUBLIC PkgConfig::JANSSON Threads::Threads m)

dverbs_helper_program(bench-worker device.c direct.c verbs_rig.c verbs_steps.c)
target_link_libraries(bench-worker PRIVATE bench-rounds verbs-setup dverbs)

if(TARGET peer-libfabric)
	dverbs_helper_program(bench-libfabric libfabric.c)
	target_link_libraries(bench-libfabric PRIVATE bench-rounds peer-libfabric ${CMAKE_DL_LIBS})
endif()
if(TARGET peer-uct)
	dverbs_helper_program(bench-ucx ucx.c)
	target_link_libraries(bench-ucx PRIVATE bench-rounds peer-uct ${CMAKE_DL_LIBS})
endif()
