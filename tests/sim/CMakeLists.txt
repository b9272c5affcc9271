# The simulator's core and its EFA model, judged through the stock provider, and its options on both
# NICs.

pkg_check_modules(STOCK_EFA REQUIRED IMPORTED_TARGET libefa)
add_library(sim-test-support STATIC efa_suite.c raw.c)
target_link_libraries(sim-test-support PUBLIC test-support dverbs-uapi PkgConfig::STOCK_EFA)

dverbs_test_program(sim-efa LIBRARIES sim-test-support
	SOURCES efa_commands.c efa_main.c efa_processes.c efa_raw.c efa_statuses.c efa_traffic.c)
set(efa COMMAND sim-efa PROVIDER stock)
dverbs_add_test(sim.efa ${efa} SIM efa,efa-newest
	ENV "CK_EXCLUDE_TAGS=scale strict")
dverbs_add_test(sim.efa.strict ${efa} SIM efa,efa-newest STRICT
	ENV "CK_EXCLUDE_TAGS=scale sampled")
dverbs_add_test(sim.efa.old_kernel ${efa} SIM efa:ioctl=0,efa-newest:ioctl=0
	ENV "CK_EXCLUDE_TAGS=scale strict sampled ioctl")
dverbs_add_test(sim.efa.65 ${efa} SIM efa,efa-newest STRICT RDMA_CORE 65
	ENV "CK_EXCLUDE_TAGS=scale sampled")
dverbs_add_test(sim.efa.scale ${efa} SIM efa:max_qp=16k LABEL soak ENV CK_RUN_CASE=scale)

# Values that no source gives.
foreach(profile
		efa0 efa1 efa2
		efa:sub_cqs=2:cq_doorbell efa:sub_cqs=16:qpn_generations
		efa:max_tx_batch=0:min_sq_wr=0 efa:max_tx_batch=0:min_sq_wr=64
		efa:max_tx_batch=1:max_sge_rd=4 efa:max_tx_batch=11:max_llq_size=4k)
	string(REGEX REPLACE "[:=]" "." name ${profile})
	set(sweep ${efa} SIM ${profile} STRICT SEED 1 ENV CK_RUN_CASE=messages)
	dverbs_add_test(sim.sweep.${name} ${sweep})
	dverbs_add_test(sim.sweep.65.${name} ${sweep} RDMA_CORE 65)
endforeach()
dverbs_add_test(sim.sweep.65.efa3 ${efa} SIM efa3 RDMA_CORE 65 ENV CK_RUN_CASE=messages)

set(sim ${PROJECT_SOURCE_DIR}/sim)
dverbs_test_program(sim-stores SOURCES stores.c ${sim}/shim/store_aarch64.c ${sim}/shim/store_x86_64.c)
target_include_directories(sim-stores PRIVATE ${sim})
dverbs_add_test(sim.stores COMMAND sim-stores PROVIDER stock)

dverbs_test_program(sim-scenarios SOURCES scenarios.c LIBRARIES sim-test-support)
target_include_directories(sim-scenarios PRIVATE ${sim})
dverbs_test_program(sim-run LIBRARIES PkgConfig::JANSSON
	SOURCES run_command.c run_faults.c run_hints.c run_strict.c run_trace.c shell.c)
add_dependencies(sim-run sim-scenarios sim-mlx5-scenarios efa mlx5)
foreach(part command strict hints faults trace)
	dverbs_add_test(sim.run.${part} COMMAND sim-run PROVIDER stock
		ENV CK_RUN_CASE=${part} ISOLATED=${DVERBS_ISOLATED}
			PLAY=${CMAKE_CURRENT_SOURCE_DIR}/play.sh EFA_SCENARIOS=$<TARGET_FILE:sim-scenarios>
			MLX5_SCENARIOS=$<TARGET_FILE:sim-mlx5-scenarios>)
endforeach()

dverbs_script_test(sim.run.host run_host.sh $<TARGET_FILE:dverbs-command>)

add_subdirectory(devx)
add_subdirectory(mlx5)
add_subdirectory(cm)
