target_sources(sim-device PRIVATE
	check.c
	counter.c
	cq.c
	describe.c
	device.c
	domain.c
	gpu_memory.c
	order.c
	profiles.c
	qp.c
	recv.c
	send.c
	transport.c
)
