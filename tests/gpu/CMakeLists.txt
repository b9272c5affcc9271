# The GPU API on threads of the CPU, which needs no CUDA.

add_library(fake-gpu STATIC fake_gpu.c)
target_link_libraries(fake-gpu PUBLIC dverbs dverbs-common)
dverbs_test_program(test-gpu SOURCES requests.c setup.c suite.c threads.c LIBRARIES fake-gpu)
dverbs_test_program(test-gpu-example SOURCES example.c LIBRARIES fake-gpu)

set(efa efa1:max_tx_batch=3) # a batch shorter than a warp, and CQs in external memory
set(efa_placement GPU_PLACEMENT=cq)
set(mlx5 mlx5)
set(mlx5_placement GPU_PLACEMENT=ring,cq)

foreach(nic efa mlx5)
	set(suite COMMAND test-gpu SIM ${${nic}},${${nic}} ENV ${${nic}_placement})
	dverbs_add_test(gpu.${nic} ${suite} SEED 1)
	dverbs_add_test(gpu.${nic}.strict ${suite} STRICT SEED 2)
	dverbs_add_test(gpu.${nic}.stock ${suite} PROVIDER stock RDMA_CORE 65)
	dverbs_add_test(gpu.${nic}.example COMMAND test-gpu-example SIM ${nic} STRICT)

	set(soak ${suite} CK_RUN_CASE=soak CK_DEFAULT_TIMEOUT=600)
	dverbs_add_test(gpu.${nic}.soak ${soak} GPU_POSTS=1000000 SEED 3 LABEL soak TIMEOUT 600)
	dverbs_add_test(gpu.${nic}.soak.strict ${soak} GPU_POSTS=70000 STRICT SEED 4
		LABEL soak TIMEOUT 600)
	dverbs_add_test(gpu.${nic}.soak.cpu_rings ${soak} GPU_POSTS=70000 GPU_CPU_RINGS=1 SEED 5
		LABEL soak TIMEOUT 600)
endforeach()
dverbs_add_test(gpu.efa.p5 COMMAND test-gpu SIM efa,efa STRICT)
dverbs_add_test(gpu.mlx5.roce COMMAND test-gpu SIM mlx5-roce,mlx5-roce ENV ${mlx5_placement})

# What nvcc makes of it. The sequences are those of one release, so they take conda-forge's.
if(DVERBS_PEERS)
	dverbs_script_test(gpu.sequences sequences.sh ${DVERBS_PEERS}/cuda)
	dverbs_script_test(gpu.compile compile.sh ${DVERBS_PEERS}/cuda/bin/nvcc sm_90
		${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_CURRENT_BINARY_DIR})
	set_tests_properties(gpu.sequences gpu.compile PROPERTIES LABELS interop)
endif()
