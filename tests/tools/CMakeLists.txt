set(here ${CMAKE_CURRENT_SOURCE_DIR})
dverbs_add_test(tools.explain COMMAND ${here}/explain.sh PROVIDER stock)
dverbs_add_test(tools.command COMMAND ${here}/command.sh PROVIDER stock)
dverbs_add_test(tools.info COMMAND ${here}/info.sh SIM efa:max_sge_rd=4,mlx5,mlx5-roce)

add_library(check-spoiler MODULE spoiler.c)
target_link_libraries(check-spoiler PRIVATE PkgConfig::IBVERBS ${CMAKE_DL_LIBS})
target_compile_options(check-spoiler PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(check-spoiler PRIVATE -fno-sanitize=all)
set_target_properties(check-spoiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
dverbs_add_test(tools.check COMMAND ${here}/check.sh $<TARGET_FILE:check-spoiler>
	SIM efa,mlx5,mlx5-roce)
dverbs_add_test(tools.check.65 COMMAND $<TARGET_FILE:dverbs-command> check SIM efa-newest,mlx5
	RDMA_CORE 65)
set(bench_mode count)
if(DVERBS_SANITIZE)
	set(bench_mode time)
endif()
dverbs_add_test(tools.bench COMMAND ${here}/bench.sh ${bench_mode}
	PROVIDER stock TIMEOUT 300)
