target_sources(sim-device PRIVATE
	cq.c
	device.c
	memory.c
	qp.c
	qp_state.c
)
