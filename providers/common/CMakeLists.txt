add_library(provider-common STATIC
	cmd_counter.c
	cmd_cq.c
	cmd_device.c
	cmd_keys.c
	cmd_memory.c
	cmd_modify.c
	cmd_qp.c
	cmd_srq.c
	domain.c
	forward.c
	handover.c
	libibverbs.c
	uverbs.c
)
target_compile_options(provider-common PRIVATE -fvisibility=hidden)
target_link_libraries(provider-common
	PUBLIC dverbs-common dverbs-uapi Threads::Threads ${CMAKE_DL_LIBS})
