set(efa ${PROJECT_SOURCE_DIR}/providers/efa)
dverbs_fuzzer(efa-poll LIBRARIES provider-common
	SOURCES efa_poll.c ${efa}/cq.c ${efa}/cqe.c ${efa}/mapping.c ${efa}/poll.c
	${efa}/queue.c ${efa}/poll_ex.c)

set(mlx5_sources buffer.c cq.c datapath/cqe.c device.c owners.c datapath/poll.c datapath/poll_ex.c settings.c
	datapath/srq_list.c datapath/stall.c devx/caps.c devx/command.c uar.c)
list(TRANSFORM mlx5_sources PREPEND ${PROJECT_SOURCE_DIR}/providers/mlx5/)
dverbs_fuzzer(mlx5-poll LIBRARIES provider-common PkgConfig::IBVERBS
	SOURCES mlx5_poll.c ${mlx5_sources})
