target_sources(sim-device PRIVATE
	clock.c context.c cq.c describe.c device.c keys.c memory.c multicast.c path.c qp.c qp_state.c
	records.c requester.c responder.c rq.c sq.c srq.c stores.c uar.c wqe.c xrc.c)
