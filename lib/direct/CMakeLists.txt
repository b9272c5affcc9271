dverbs_shared_library(dverbs
	attach.c cq.c explain.c ffi.c limits.c peer.c poll.c poll_loops.c provider.c qp_table.c queues.c
	shared.c stage.c write_list.c
	efa/poll.c efa/setup.c
	gpu/efa.c gpu/memory.c gpu/mlx5.c gpu/mlx5_devx.c gpu/queue.c gpu/ringer.c
	mlx5/address.c mlx5/poll.c mlx5/send.c mlx5/setup.c)
target_link_libraries(dverbs PRIVATE dverbs-common Threads::Threads)
# Packing the fields of a completion into vectors takes more instructions than storing them.
target_compile_options(dverbs PRIVATE -fno-tree-slp-vectorize)

# Programs compile the layout in, so each layout has a soname of its own.
set(layout ${PROJECT_SOURCE_DIR}/include/dverbs/inline/layout.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layout})
file(STRINGS ${layout} version REGEX "^#define DV_LAYOUT_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
set_target_properties(dverbs PROPERTIES SOVERSION ${version})
