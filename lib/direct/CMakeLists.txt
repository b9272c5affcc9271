dverbs_shared_library(dverbs
	attach.c cq.c error.c explain.c limits.c peer.c provider.c qp_states.c queues.c routes.c stage.c
	efa_poll.c efa_queues.c efa_tags.c mlx5_poll.c mlx5_queues.c mlx5_send.c)
target_link_libraries(dverbs PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
