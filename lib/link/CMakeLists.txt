# As objects too, so that tests can reach inside. The monitor stands apart: one test leaves it out.
add_library(dvlink-objects OBJECT
	containers.c endpoint.c poll.c progress.c memory/cache.c memory/domain.c memory/region.c
	nic/devices.c nic/health.c nic/open.c nic/path.c nic/place.c nic/poll.c nic/rdma.c nic/room.c
	nic/survey.c shm/copy.c shm/inbox.c shm/link.c shm/process.c
	protocol/address.c protocol/fetch.c protocol/greeting.c protocol/incoming.c
	protocol/offer.c protocol/outgoing.c protocol/parting.c protocol/peer.c protocol/posted.c
	protocol/probe.c protocol/receive.c protocol/relay.c protocol/request.c protocol/send.c
	protocol/session.c protocol/target.c protocol/transfer.c protocol/unexpected.c protocol/zero_copy.c)
# Packing neighbouring fields into vectors costs the short paths more than it saves.
target_compile_options(dvlink-objects PRIVATE
	-fno-semantic-interposition -fno-plt -fno-tree-slp-vectorize)
# Its stages call one another for each completion, which must take no stack in any build.
set_source_files_properties(poll.c PROPERTIES COMPILE_OPTIONS "-O2;-foptimize-sibling-calls")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
	target_compile_options(dvlink-objects PRIVATE -mprfchw) # older CPUs skip the instruction
endif()
target_link_libraries(dvlink-objects PUBLIC dverbs dverbs-common)

dverbs_shared_library(dvlink memory/monitor.c)
target_link_libraries(dvlink PRIVATE dvlink-objects Threads::Threads)
target_link_options(dvlink PRIVATE LINKER:-z,nodelete) # the monitor's thread never ends
