# The device process apart from its contact with other processes, so that fuzzers can use it too.
add_library(sim-device OBJECT)
add_subdirectory(cm)
add_subdirectory(core)
add_subdirectory(efa)
add_subdirectory(mlx5)
add_subdirectory(uverbs)
target_include_directories(sim-device PUBLIC .)
target_compile_options(sim-device PUBLIC -fno-strict-aliasing) # it reads structs out of bytes
target_link_libraries(sim-device PUBLIC dverbs-common dverbs-uapi PkgConfig::JANSSON)

add_executable(dverbs-sim main.c fabric.c core/pci.c core/process_access.c core/server.c
	core/sysfs.c core/tree.c)
target_link_libraries(dverbs-sim PRIVATE sim-device)
set_target_properties(dverbs-sim PROPERTIES
	RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

# The shim enters programs that may have another sanitizer or none, so it never has one.
add_library(dverbs-shim MODULE
	shim/connection.c
	shim/listing.c
	shim/node.c
	shim/paths.c
	shim/redirect.c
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
