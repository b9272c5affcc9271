# Other people's libraries, for the interop tests and the benchmark's peers: peer-libfabric,
# peer-uct and peer-mpi, each defined only if it is there.

set(DVERBS_MPI_PREFIX ${DVERBS_PEERS}/mpi)

function(dverbs_peer_library name headers)
	list(TRANSFORM ARGN PREPEND ${DVERBS_MPI_PREFIX}/lib/ OUTPUT_VARIABLE libraries)
	list(GET libraries 0 first)
	if(DVERBS_PEERS AND headers AND EXISTS ${first})
		add_library(peer-${name} INTERFACE)
		target_include_directories(peer-${name} SYSTEM INTERFACE ${headers})
		target_link_libraries(peer-${name} INTERFACE ${libraries})
		# An RPATH, unlike a RUNPATH, holds whatever LD_LIBRARY_PATH says.
		target_link_options(peer-${name} INTERFACE LINKER:--disable-new-dtags)
	endif()
endfunction()

# conda-forge's libfabric comes without headers. Its ABI only grows, so the distro's will do.
find_path(DVERBS_LIBFABRIC_HEADERS rdma/fabric.h)
dverbs_peer_library(libfabric ${DVERBS_LIBFABRIC_HEADERS} libfabric.so.1)
dverbs_peer_library(uct ${DVERBS_MPI_PREFIX}/include libuct.so.0 libucs.so.0)
dverbs_peer_library(mpi ${DVERBS_MPI_PREFIX}/include libmpi.so)
