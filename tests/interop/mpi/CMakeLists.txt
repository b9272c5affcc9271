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

# dverbs run --libfabric leaves MPI no other provider.
set(dvlink $<TARGET_FILE:dverbs-command> run --libfabric)
set(faults --seed 1 --fault reorder=20%,delay=2%,rnr=5%)
set(pingpong fi_pingpong -p dvlink -e rdm -c -I 20 -S 65536)
set(transports shm efa mlx5 efa-linked mlx5-linked)
foreach(nic efa mlx5)
	set(sim_${nic} --sim ${nic})
	set(sim_${nic}-linked --sim ${nic})
	set(reach_${nic} FI_DVLINK_SHM=0)
	set(reach_${nic}-linked ODD_RANKS_REMOTE=1)
endforeach()

# Takes the test's name, label and timeout, then its command.
function(mpi_test name label timeout)
	add_test(NAME interop.dvlink.${name} COMMAND ${ARGN})
	set_tests_properties(interop.dvlink.${name} PROPERTIES TIMEOUT ${timeout} LABELS ${label}
		ENVIRONMENT DVERBS=$<TARGET_FILE:dverbs-command>)
endfunction()

# Of dvlink's traffic only a put is a write, so those in the trace show that windows were on the NIC.
function(job_test name transport label)
	cmake_parse_arguments(PARSE_ARGV 3 ARG "" "WORK" "JOB;OPTIONS")
	if(transport STREQUAL shm)
		mpi_test(${name}.shm ${label} 600 ${dvlink} -- ${DVERBS_OFFLINE} ${ARG_JOB})
	else()
		mpi_test(${name}.${transport} ${label} 600 ${CMAKE_CURRENT_SOURCE_DIR}/../on_nic.sh 2
			"${ARG_WORK}" --libfabric ${sim_${transport}} ${ARG_OPTIONS} --
			env ${reach_${transport}} ${DVERBS_ISOLATED} ${ARG_JOB})
	endif()
endfunction()

set(judges ${DVERBS_PEERS}/judges)
function(suite_test name mpi transport label)
	mpi_test(${mpi}.${name}.${transport} ${label} 7200 ${CMAKE_CURRENT_SOURCE_DIR}/mpich_suite.py
		${ARGN} ${judges}/mpich ${${mpi}} ${CMAKE_CURRENT_BINARY_DIR}/${mpi}-suite --
		${dvlink} ${sim_${transport}} -- env ${reach_${transport}})
	# Ranks spin, so a job beside them would slow both many times over.
	set_tests_properties(interop.dvlink.${mpi}.${name}.${transport} PROPERTIES RUN_SERIAL ON)
endfunction()

foreach(transport ${transports})
	# CI takes the larger jobs on one transport that has both kinds of peer.
	set(label soak)
	if(transport STREQUAL efa-linked)
		set(label interop)
	endif()
	foreach(mpi openmpi mpich)
		set(job WORK "send write read" JOB ${launch} ${${mpi}})
		set(program $<TARGET_FILE:interop-${mpi}>)
		job_test(${mpi}.4-ranks ${transport} interop OPTIONS ${faults} ${job} 4 ${program} 8192)
		job_test(${mpi}.16-ranks ${transport} ${label} OPTIONS ${faults} ${job} 16 ${program} 512)
		job_test(${mpi}.threads ${transport} ${label} OPTIONS ${faults} ${job} 4 ${program} 512 3)
		job_test(${mpi}.strict ${transport} soak OPTIONS --strict ${job} 4 ${program} 2048)
	endforeach()
	if(EXISTS ${judges}/hpcc)
		job_test(hpcc ${transport} soak WORK send
			JOB ${CMAKE_CURRENT_SOURCE_DIR}/hpcc.sh ${judges} ${openmpi})
		suite_test(suite mpich ${transport} soak)
	endif()
	if(NOT transport MATCHES shm|linked)
		mpi_test(fi_pingpong.${transport} interop 120 ${CMAKE_CURRENT_SOURCE_DIR}/../on_nic.sh 1 send
			--libfabric ${sim_${transport}} -- env ${reach_${transport}} ${DVERBS_PAIR} ${pingpong})
	endif()
endforeach()
mpi_test(fi_pingpong.shm interop 120 ${dvlink} -- ${DVERBS_OFFLINE}
	${PROJECT_SOURCE_DIR}/tests/support/pair.sh ${pingpong})

if(EXISTS ${judges}/hpcc)
	suite_test(sample mpich efa-linked interop --every 13)
else()
	message(WARNING "${judges} holds no MPI programs, so hpcc and MPICH's suite are left out")
endif()
