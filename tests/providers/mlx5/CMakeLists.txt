dverbs_test_program(test-mlx5-provider LIBRARIES sim-mlx5-raw dverbs-uapi
	SOURCES differences.c dv.c past_bugs.c reports.c room.c settings.c suite.c)
add_dependencies(test-mlx5-provider mlx5)

function(mlx5_test name profile)
	dverbs_add_test(mlx5.${name} SIM ${profile},${profile} STRICT ${ARGN})
endfunction()

set(suite COMMAND test-mlx5-provider)
set(infiniband mlx5:data_direct=1)
set(roce mlx5-roce:data_direct=1)
# Stock providers from before these fixes and calls fail the tests tagged "recent".
set(old_stock PROVIDER stock ENV "CK_EXCLUDE_TAGS=recent ours")

mlx5_test(infiniband ${infiniband} PROVIDER dverbs ${suite})
mlx5_test(roce ${roce} PROVIDER dverbs ${suite} ENV CK_RUN_CASE=reports)
mlx5_test(no_movbe ${infiniband} PROVIDER dverbs ${suite} ENV DVERBS_MOVBE=0)
mlx5_test(no_devx mlx5:devx=0 PROVIDER dverbs ${suite} ENV CK_RUN_CASE=dv)
mlx5_test(stock ${roce} ${suite} ${old_stock})
mlx5_test(forwarded ${infiniband} ${suite} ${old_stock} MLX5_TEST_FORWARDED=1
	LD_LIBRARY_PATH=$<TARGET_FILE_DIR:mlx5>)
mlx5_test(stock65 ${roce} PROVIDER stock RDMA_CORE 65 ${suite} ENV CK_EXCLUDE_TAGS=ours)
foreach(release 53 57 59 63 65)
	mlx5_test(libibverbs${release} ${infiniband} PROVIDER dverbs RDMA_CORE ${release} ${suite})
endforeach()

# What the model's tests ask of the stock provider, they ask of ours.
set(model PROVIDER dverbs COMMAND $<TARGET_FILE:sim-mlx5-model>)
mlx5_test(model mlx5:first_uar=70000 ${model})
mlx5_test(model.legacy mlx5-roce:dynamic_uar=0:cqe_version=0 ${model})
mlx5_test(model.old_kernel mlx5:ioctl=0 ${model} ENV CK_EXCLUDE_TAGS=ioctl)
mlx5_test(model.signed mlx5:blueflame=0 ${model} ENV CK_RUN_CASE=reliable MLX5_QP_SIGNATURE=1)

function(exports_test name stock label)
	add_test(NAME mlx5.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:mlx5>
		${stock}/libmlx5.so.1 ${PROJECT_SOURCE_DIR}/docs/mlx5.md)
	set_tests_properties(mlx5.${name} PROPERTIES TIMEOUT 60 LABELS "${label}")
endfunction()

exports_test(exports ${IBVERBS_LIBDIR} "")
if(DVERBS_PEERS)
	exports_test(exports65 ${DVERBS_PEERS}/rdma-core-65/lib interop)
endif()
