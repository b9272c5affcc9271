# Unmodified verbs tools on a simulated ConnectX, on the stock provider and then on ours.

# mlx5_client(NAME PROFILE [STRICT] COMMAND ...) adds the test for each provider, under the
# distro's libibverbs and under release 65.
function(mlx5_client name profile)
	foreach(provider stock dverbs)
		set(on SIM ${profile} PROVIDER ${provider} ${ARGN})
		# These spend their time calibrating a clock, and prove nothing new about the model.
		if(provider STREQUAL "stock" AND name MATCHES "_lat_")
			list(APPEND on LABEL soak)
		endif()
		dverbs_add_test(clients.mlx5.${provider}.${name} ${on})
		dverbs_add_test(clients.mlx5.${provider}.65.${name} ${on} RDMA_CORE 65)
	endforeach()
endfunction()

mlx5_client(devinfo mlx5,mlx5-roce COMMAND ${DVERBS_ISOLATED} ibv_devinfo -v)

foreach(kind rc uc ud srq xsrq)
	set(pingpong ${DVERBS_PAIR} ibv_${kind}_pingpong -n 32)
	if(NOT kind STREQUAL "xsrq")
		list(APPEND pingpong -c)
	endif()
	mlx5_client(${kind}_pingpong mlx5 COMMAND ${pingpong})
	mlx5_client(${kind}_pingpong_events mlx5 STRICT COMMAND ${pingpong} -e)
endforeach()
mlx5_client(rc_pingpong_roce mlx5-roce COMMAND ${DVERBS_PAIR} ibv_rc_pingpong -n 32 -c -g 3 -N -t)
mlx5_client(ud_pingpong_roce mlx5-roce COMMAND ${DVERBS_PAIR} ibv_ud_pingpong -n 32 -c -e -g 1)

foreach(operation send write read atomic)
	foreach(figure bw lat)
		foreach(transport RC DC)
			mlx5_client(${operation}_${figure}_${transport} mlx5
				COMMAND ${DVERBS_PAIR} ib_${operation}_${figure} -c ${transport} -n 20 -F)
		endforeach()
	endforeach()
endforeach()
mlx5_client(send_bw_XRC mlx5 STRICT COMMAND ${DVERBS_PAIR} ib_send_bw -c XRC -q 2 -n 20 -F)
