set(here ${CMAKE_CURRENT_SOURCE_DIR})
dverbs_add_test(tools.explain COMMAND ${here}/explain.sh PROVIDER stock)
dverbs_add_test(tools.devices COMMAND ${here}/devices.sh SIM efa:max_sge_rd=4,mlx5,mlx5-roce)
dverbs_add_test(tools.check.65 COMMAND $<TARGET_FILE:dverbs-command> check SIM efa-newest,mlx5
	RDMA_CORE 65)
set(bench_mode count)
if(DVERBS_SANITIZE)
	set(bench_mode time)
endif()
dverbs_add_test(tools.bench COMMAND ${here}/bench.sh ${bench_mode}
	PROVIDER stock TIMEOUT 300)
