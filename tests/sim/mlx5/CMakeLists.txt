# Tests of the ConnectX model. They run on the stock provider, which is its judge.

add_library(sim-mlx5-raw STATIC raw.c)
target_link_libraries(sim-mlx5-raw PUBLIC test-support ${IBVERBS_LIBDIR}/libmlx5.so)
dverbs_test_program(sim-mlx5-model LIBRARIES sim-mlx5-raw
	SOURCES model.c commands.c cq.c datagram.c errors.c memory.c reliable.c shared.c)
# The tests of `dverbs run` play these.
dverbs_test_program(sim-mlx5-scenarios SOURCES broken_poster.c faults.c LIBRARIES sim-mlx5-raw)
foreach(program misuse scale settings)
	dverbs_test_program(sim-mlx5-${program} SOURCES ${program}.c LIBRARIES sim-mlx5-raw)
endforeach()

function(model_test name profile)
	dverbs_add_test(sim-mlx5.${name} SIM ${profile},${profile} PROVIDER stock ${ARGN})
endfunction()

set(model COMMAND sim-mlx5-model)
model_test(infiniband mlx5 ${model})
model_test(roce mlx5-roce STRICT ${model})
model_test(old_kernel mlx5:ioctl=0:cqe_version=0 STRICT ${model} ENV CK_EXCLUDE_TAGS=ioctl)
model_test(no_blueflame mlx5:blueflame=0 ${model} ENV CK_RUN_CASE=reliable MLX5_QP_SIGNATURE=1)
model_test(65.infiniband mlx5:first_uar=70000 RDMA_CORE 65 STRICT ${model})
model_test(65.legacy_uars mlx5-roce:dynamic_uar=0 RDMA_CORE 65 ${model})
dverbs_add_test(sim-mlx5.our_provider SIM mlx5,mlx5 STRICT ${model})
model_test(settings mlx5:atomics=0:scatter_to_cqe=0:ece=0:odp=0:device_memory=0:max_qp=2
	COMMAND sim-mlx5-settings)
model_test(misuse mlx5 COMMAND sim-mlx5-misuse)
model_test(scale mlx5 COMMAND sim-mlx5-scale ENV SCALE_QPS=500 SCALE_PROCESSES=8)
model_test(full_scale mlx5 COMMAND sim-mlx5-scale ENV SCALE_QPS=10000 SCALE_PROCESSES=64
	LABEL soak TIMEOUT 600)
