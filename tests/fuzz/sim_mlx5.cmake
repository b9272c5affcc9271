dverbs_fuzzer(sim-mlx5-wqe LIBRARIES dverbs-headers
	SOURCES sim_mlx5_wqe.c ${PROJECT_SOURCE_DIR}/sim/mlx5/wqe.c)
target_include_directories(fuzz-sim-mlx5-wqe PRIVATE ${PROJECT_SOURCE_DIR}/sim)
