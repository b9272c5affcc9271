# DEVX as other programs use it: first on the stock provider, which proves the model, then on ours.

dverbs_test_program(sim-devx SOURCES commands.c nccl.c nvshmem.c refusals.c wqe.c
	LIBRARIES ${IBVERBS_LIBDIR}/libmlx5.so)

foreach(provider stock dverbs)
	set(run COMMAND sim-devx PROVIDER ${provider})
	set(sound STRICT ENV CK_EXCLUDE_TAGS=misuse)
	dverbs_add_test(sim.devx.${provider} SIM mlx5,mlx5 ${run})
	dverbs_add_test(sim.devx.${provider}.roce SIM mlx5-cx7-roce,mlx5-cx7-roce ${run} ${sound})
	dverbs_add_test(sim.devx.${provider}.65 SIM mlx5-cx7:extras=1,mlx5-cx7 RDMA_CORE 65 ${run}
		${sound})
endforeach()

dverbs_add_test(sim.devx.reports SIM mlx5 STRICT COMMAND sim-devx ENV CK_RUN_CASE=refusals)
set_tests_properties(sim.devx.reports PROPERTIES PASS_REGULAR_EXPRESSION
	"command 0xb00: .*unknown-command.*command CREATE_CQ: this context has no umem 12345")
