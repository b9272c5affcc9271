dverbs_provider(efa
	ah.c
	counter.c
	cq.c
	cqe.c
	device.c
	domain.c
	dv.c
	ext.c
	mapping.c
	mr.c
	poll.c
	poll_ex.c
	post_send.c
	qp.c
	qp_attr.c
	queue.c
	recv.c
	send.c
	wr.c
)
# Packing two words into a vector to store them costs more instructions than it saves here.
target_compile_options(efa PRIVATE -fno-tree-slp-vectorize)
