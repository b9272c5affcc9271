# As objects too, so that tests can reach inside. The monitor stands apart: one test leaves it out.
add_library(dvlink-objects OBJECT
	cache.c channel.c containers.c devices.c endpoint.c match.c nic.c peer.c progress.c
	rail.c receive.c region.c request.c send.c session.c shm_copy.c shm_in.c shm_out.c target.c
	transfer.c)
# Packing neighbouring fields into vectors costs the short paths more than it saves.
target_compile_options(dvlink-objects PRIVATE
	-fno-semantic-interposition -fno-plt -fno-tree-slp-vectorize)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
	target_compile_options(dvlink-objects PRIVATE -mprfchw) # older CPUs skip the instruction
endif()
target_link_libraries(dvlink-objects PUBLIC dverbs dverbs-common)

dverbs_shared_library(dvlink monitor.c)
target_link_libraries(dvlink PRIVATE dvlink-objects Threads::Threads)
target_link_options(dvlink PRIVATE LINKER:-z,nodelete) # the monitor's thread never ends
