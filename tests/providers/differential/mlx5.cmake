dverbs_test_program(differential-mlx5 LIBRARIES mlx5
	SOURCES driver.c mlx5_log.c mlx5_objects.c mlx5_traffic.c)

# Closing a context frees the same UARs, in another order.
set(uar_order EXEMPT name=free_uar:handle)

# Late responses land by the clock, so two runs with them would differ: late_rdma=0.
differential_test(mlx5.system DRIVER differential-mlx5 SIM mlx5:late_rdma=0 SEED 1 CALLS 5000
	${uar_order})

function(mlx5_against_65 name profile)
	differential_test(mlx5.${name} DRIVER differential-mlx5 SIM ${profile}:late_rdma=0 RDMA_CORE 65
		${ARGN} ${uar_order})
endfunction()

mlx5_against_65(sweep mlx5 SEED 1 CALLS 35000 TIMEOUT 600)
mlx5_against_65(roce mlx5-roce:first_uar=70000 SEED 2 CALLS 4000 ENV MLX5_POST_SEND_PREFER_BF=0)
mlx5_against_65(no_movbe mlx5 SEED 7 CALLS 6000 ENV DVERBS_MOVBE=0)
mlx5_against_65(old_kernel mlx5:ioctl=0:cqe_version=0 SEED 3 CALLS 4000)
mlx5_against_65(no_blueflame mlx5 SEED 4 CALLS 3000
	ENV MLX5_SHUT_UP_BF=1 MLX5_SINGLE_THREADED=1 MLX5_SCATTER_TO_CQE=0)
mlx5_against_65(soak.infiniband mlx5 SEED 5 CALLS 500000 LABEL soak TIMEOUT 1800)
mlx5_against_65(soak.legacy_uars mlx5-roce:dynamic_uar=0 SEED 6 CALLS 500000 LABEL soak TIMEOUT 1800)

dverbs_test_program(differential-devx LIBRARIES mlx5 dverbs-uapi
	SOURCES driver.c firmware.c mlx5_devx.c)
set_target_properties(differential-devx PROPERTIES ENABLE_EXPORTS ON) # its ioctl()

differential_test(devx.system DRIVER differential-devx SIM mlx5 SEED 1 CALLS 20000 ${uar_order})
differential_test(devx.sweep DRIVER differential-devx SIM mlx5-roce RDMA_CORE 65 SEED 2 CALLS 60000
	${uar_order})
differential_test(devx.legacy_uars DRIVER differential-devx SIM mlx5:dynamic_uar=0 RDMA_CORE 65
	SEED 3 CALLS 20000)
