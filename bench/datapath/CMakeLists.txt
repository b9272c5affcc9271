# The workers of `dverbs bench`: one for the paths on libibverbs, and one for each peer.
add_library(bench-rounds STATIC measure.c worker.c)
target_link_libraries(bench-rounds PUBLIC PkgConfig::JANSSON Threads::Threads m)

dverbs_helper_program(bench-worker device.c verbs_rig.c verbs_steps.c)
target_link_libraries(bench-worker PRIVATE bench-rounds verbs-setup dverbs)
foreach(nic efa mlx5)
	string(TOUPPER ${nic} upper)
	add_library(bench-direct-${nic} OBJECT direct.c)
	target_compile_definitions(bench-direct-${nic} PRIVATE
		DV_NIC=DV_NIC_${upper} DIRECT_PATH=direct_${nic}_path)
	target_link_libraries(bench-direct-${nic} PRIVATE verbs-setup)
	target_link_libraries(bench-worker PRIVATE bench-direct-${nic})
endforeach()

if(TARGET peer-libfabric)
	dverbs_helper_program(bench-libfabric libfabric.c)
	target_link_libraries(bench-libfabric PRIVATE bench-rounds peer-libfabric ${CMAKE_DL_LIBS})
endif()
if(TARGET peer-uct)
	dverbs_helper_program(bench-ucx ucx.c)
	target_link_libraries(bench-ucx PRIVATE bench-rounds peer-uct ${CMAKE_DL_LIBS})
endif()
