# The libfabric provider: its own suite, and libfabric's tools. MPI is in tests/interop.
if(NOT TARGET dvlink-fi)
	return()
endif()

dverbs_test_program(libfabric-suite LIBRARIES PkgConfig::LIBFABRIC dvlink SOURCES world.c
	atomics.c completions.c failures.c info.c messages.c multi_receive.c objects.c rma.c waiting.c)

# The provider is present but not chosen: the suite asks for it by name.
function(libfabric_test name)
	dverbs_add_test(libfabric.${name} COMMAND libfabric-suite ${ARGN}
		FI_PROVIDER_PATH=$<TARGET_FILE_DIR:dvlink-fi>)
endfunction()

# Cases tagged "local" do not depend on the transport, "slow" ones wait for a timeout, and
# "flawless" ones need a run without faults.
set(faults FAULT reorder=20%,delay=2%,rnr=5%)
set(on_nic FI_DVLINK_SHM=0 "CK_EXCLUDE_TAGS=local slow flawless")
libfabric_test(shm ENV)
# libfabric's own efa provider leaks as it starts.
libfabric_test(efa SIM efa SEED 1 ${faults} ENV ${on_nic} LSAN_OPTIONS=detect_leaks=0)
libfabric_test(mlx5 SIM mlx5 SEED 2 ${faults} ENV ${on_nic} FABRIC_SAFE=1)

# All of it, on the distro's libfabric and on conda-forge's.
if(DVERBS_PEERS)
	set(newest LD_LIBRARY_PATH=${DVERBS_MPI_PREFIX}/lib)
	libfabric_test(newest.shm LABEL interop ENV ${newest} FABRIC_SAFE=1)
	libfabric_test(newest.linked LABEL interop SIM efa SEED 3 ENV ${newest} FABRIC_LINKED=1)
	foreach(nic efa mlx5)
		libfabric_test(${nic}.rails LABEL soak SIM ${nic},${nic} SEED 4 ${faults}
			ENV FI_DVLINK_SHM=0 CK_EXCLUDE_TAGS=flawless)
		libfabric_test(${nic}.strict LABEL soak SIM ${nic} STRICT ENV FABRIC_LINKED=1)
		libfabric_test(${nic}.stock LABEL soak SIM ${nic} PROVIDER stock RDMA_CORE 65
			ENV ${on_nic})
	endforeach()
endif()

dverbs_script_test(libfabric.tools tools.sh $<TARGET_FILE:dverbs-command>
	$<TARGET_FILE_DIR:dvlink-fi>)
