# Unmodified programs on the EFA model: first on the stock provider, which proves the simulator,
# then on ours.

set(pingpong ibv_ud_pingpong -g 0 -n 200 -c)
set(perftest -c SRD -x 0 -n 200 -s 4096 -F)

foreach(provider stock dverbs)
	set(on SIM efa PROVIDER ${provider})
	set(name clients.efa.${provider})
	dverbs_add_test(${name}.devinfo ${on} COMMAND ${DVERBS_ISOLATED} ibv_devinfo -v -d efa_0)
	dverbs_add_test(${name}.ud_pingpong ${on} COMMAND ${DVERBS_PAIR} ${pingpong})
	dverbs_add_test(${name}.ud_pingpong_events ${on} COMMAND ${DVERBS_PAIR} ${pingpong} -e)
	dverbs_add_test(${name}.ud_pingpong_strict ${on} STRICT COMMAND ${DVERBS_PAIR} ${pingpong} -e)
	dverbs_add_test(${name}.ud_pingpong_old_kernel SIM efa:ioctl=0 PROVIDER ${provider}
		COMMAND ${DVERBS_PAIR} ${pingpong} -e)
	dverbs_add_test(${name}.send_bw ${on} COMMAND ${DVERBS_PAIR} ib_send_bw ${perftest})
	dverbs_add_test(${name}.read_bw ${on} STRICT SEED 1 COMMAND ${DVERBS_PAIR} ib_read_bw ${perftest})

	set(on SIM efa-newest PROVIDER ${provider} RDMA_CORE 65)
	dverbs_add_test(${name}.65.devinfo ${on} COMMAND ${DVERBS_ISOLATED} ibv_devinfo -v -d efa_0)
	dverbs_add_test(${name}.65.ud_pingpong ${on} STRICT COMMAND ${DVERBS_PAIR} ${pingpong})
	dverbs_add_test(${name}.65.ud_pingpong_events ${on} COMMAND ${DVERBS_PAIR} ${pingpong} -e)
	set(on SIM efa PROVIDER ${provider} RDMA_CORE 65)
	dverbs_add_test(${name}.65.send_bw ${on} COMMAND ${DVERBS_PAIR} ib_send_bw ${perftest})
	dverbs_add_test(${name}.65.read_bw ${on} COMMAND ${DVERBS_PAIR} ib_read_bw ${perftest})
endforeach()
include(mlx5.cmake)
