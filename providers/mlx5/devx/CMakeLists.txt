target_sources(mlx5 PRIVATE
	caps.c
	command.c
	event.c
	mkey.c
	object.c
	qp.c
	reserved_qpn.c
	sched.c
	uar.c
	umem.c
)
