# The device process apart from its contact with other processes, so that fuzzers can use it too.
add_library(sim-device OBJECT
	core/call.c
	core/device.c
	core/dispatch.c
	core/doorbell.c
	core/event.c
	core/fault.c
	core/key.c
	core/loop.c
	core/memory.c
	core/object.c
	core/pin.c
	core/process.c
	core/region.c
	core/report.c
	core/task.c
	core/text.c
	core/util.c
	efa/check.c
	efa/counter.c
	efa/cq.c
	efa/describe.c
	efa/device.c
	efa/domain.c
	efa/profiles.c
	efa/qp.c
	efa/recv.c
	efa/send.c
	efa/transport.c
	mlx5/clock.c
	mlx5/context.c
	mlx5/cq.c
	mlx5/describe.c
	mlx5/device.c
	mlx5/keys.c
	mlx5/memory.c
	mlx5/multicast.c
	mlx5/path.c
	mlx5/qp.c
	mlx5/qp_state.c
	mlx5/records.c
	mlx5/requester.c
	mlx5/responder.c
	mlx5/rq.c
	mlx5/sq.c
	mlx5/srq.c
	mlx5/stores.c
	mlx5/uar.c
	mlx5/wqe.c
	mlx5/xrc.c
	uverbs/cq.c
	uverbs/device.c
	uverbs/memory.c
	uverbs/qp.c
	uverbs/qp_state.c
)
target_include_directories(sim-device PUBLIC .)
target_compile_options(sim-device PUBLIC -fno-strict-aliasing) # it reads structs out of bytes
target_link_libraries(sim-device PUBLIC dverbs-headers dverbs-uapi PkgConfig::JANSSON)

add_executable(dverbs-sim main.c fabric.c core/process_access.c core/server.c core/sysfs.c)
target_link_libraries(dverbs-sim PRIVATE sim-device)
set_target_properties(dverbs-sim PROPERTIES
	RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

# The shim enters programs that may have another sanitizer or none, so it never has one.
add_library(dverbs-shim MODULE
	shim/connection.c
	shim/node.c
	shim/paths.c
	shim/store_aarch64.c
	shim/store_x86_64.c
	shim/trap.c
	shim/witness.c
)
target_include_directories(dverbs-shim PRIVATE .)
target_compile_options(dverbs-shim PRIVATE -fvisibility=hidden -fno-sanitize=all)
target_link_options(dverbs-shim PRIVATE -fno-sanitize=all LINKER:-Bsymbolic-functions LINKER:-z,now)
target_link_options(dverbs-shim PRIVATE
	LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shim/versions.map)
target_link_libraries(dverbs-shim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
