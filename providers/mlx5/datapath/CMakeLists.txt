target_sources(mlx5 PRIVATE
	cqe.c
	doorbell.c
	poll.c
	poll_ex.c
	post_send.c
	recv.c
	send.c
	srq_list.c
	stall.c
	umr.c
	wr.c
)
