dverbs_provider(mlx5
	ah.c
	buffer.c
	context.c
	cq.c
	device.c
	dm.c
	domain.c
	dv.c
	exports.c
	ext.c
	mr.c
	owners.c
	qp.c
	qp_attr.c
	qp_modify.c
	qp_size.c
	settings.c
	srq.c
	uar.c
)
add_subdirectory(datapath)
add_subdirectory(devx)
# Posts and polls store a few scalars side by side, which costs more when packed into vectors.
target_compile_options(mlx5 PRIVATE -fno-tree-slp-vectorize)
