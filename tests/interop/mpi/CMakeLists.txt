# Open MPI and MPICH: on the transports that they choose themselves, and on our libfabric provider.

set(launch ${CMAKE_CURRENT_SOURCE_DIR}/launch.sh)
set(openmpi ${DVERBS_MPI_PREFIX})
set(mpich ${DVERBS_PEERS}/mpich)

foreach(mpi openmpi mpich)
	add_executable(interop-${mpi} main.c messages.c windows.c)
	target_include_directories(interop-${mpi} SYSTEM PRIVATE ${${mpi}}/include)
	target_link_libraries(interop-${mpi} PRIVATE ${${mpi}}/lib/libmpi.so Threads::Threads)
	set_target_properties(interop-${mpi} PROPERTIES
		RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

function(default_mpi_test name mpi)
	client_test(${mpi}.${name} MOVES 60 ${ARGN}
		COMMAND ${DVERBS_ISOLATED} ${launch} ${${mpi}} 4 $<TARGET_FILE:interop-${mpi}> 8192)
endfunction()

default_mpi_test(efa openmpi send read SIM efa)
default_mpi_test(mlx5 openmpi send write read SIM mlx5)
default_mpi_test(efa mpich send SIM efa)
default_mpi_test(mlx5 mpich send write read SIM mlx5)
default_mpi_test(ucx.efa openmpi send write read SIM efa
	ENV OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any)

# dverbs run --libfabric leaves MPI no other provider. Of dvlink's traffic only a put is a write, so
# those in the trace show that the windows were on the NIC.
function(dvlink_mpi_test name mpi transport label)
	cmake_parse_arguments(PARSE_ARGV 4 ARG "" "RANKS" "JOB;OPTIONS")
	set(job ${launch} ${${mpi}} ${ARG_RANKS} $<TARGET_FILE:interop-${mpi}> ${ARG_JOB})
	set(test interop.dvlink.${mpi}.${transport}.${name})
	if(transport STREQUAL shm)
		add_test(NAME ${test} COMMAND dverbs-command run --libfabric -- ${DVERBS_OFFLINE} ${job})
	else()
		string(REGEX MATCH "efa|mlx5" nic ${transport})
		set(reach FI_DVLINK_SHM=0)
		if(transport MATCHES linked)
			set(reach ODD_RANKS_REMOTE=1)
		endif()
		add_test(NAME ${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../on_nic.sh 2 "send write read"
			--libfabric --sim ${nic} ${ARG_OPTIONS} -- env ${reach} ${DVERBS_ISOLATED} ${job})
	endif()
	set_tests_properties(${test} PROPERTIES TIMEOUT 600 LABELS ${label}
		ENVIRONMENT DVERBS=$<TARGET_FILE:dverbs-command>)
endfunction()

set(faults OPTIONS --seed 1 --fault reorder=20%,delay=2%,rnr=5%)
foreach(mpi openmpi mpich)
	foreach(transport shm efa mlx5 efa-linked mlx5-linked)
		# CI takes the larger jobs on one transport that has both kinds of peer.
		set(label soak)
		if(transport STREQUAL efa-linked)
			set(label interop)
		endif()
		dvlink_mpi_test(4-ranks ${mpi} ${transport} interop RANKS 4 JOB 8192 ${faults})
		dvlink_mpi_test(16-ranks ${mpi} ${transport} ${label} RANKS 16 JOB 512 ${faults})
		dvlink_mpi_test(threads ${mpi} ${transport} ${label} RANKS 4 JOB 512 3 ${faults})
		dvlink_mpi_test(strict ${mpi} ${transport} soak RANKS 4 JOB 2048 OPTIONS --strict)
	endforeach()
endforeach()
