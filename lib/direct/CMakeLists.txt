dverbs_shared_library(dverbs
	attach.c cq.c explain.c limits.c peer.c provider.c queues.c routes.c stage.c
	efa/create.c efa/poll.c efa/queues.c efa/tags.c
	mlx5/create.c mlx5/poll.c mlx5/queues.c mlx5/send.c)
target_link_libraries(dverbs PRIVATE dverbs-common Threads::Threads)
