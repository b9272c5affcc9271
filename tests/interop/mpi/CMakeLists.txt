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
