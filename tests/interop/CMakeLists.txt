# Other people's stacks, unmodified: first on the stock provider, which proves the simulator, then
# on ours.

add_subdirectory(clients)

if(NOT DVERBS_PEERS)
	return()
endif()
if(NOT TARGET peer-mpi)
	message(FATAL_ERROR "${DVERBS_MPI_PREFIX} holds no Open MPI; ./build.sh interop installs it")
endif()

add_subdirectory(kernel)
include(ucx.cmake)

# client_test(NAME SIM PROFILES MOVES MEBIBYTES WORK... COMMAND ... [ENV ...] [SOAK])
#
# One test for each provider, each again under --strict, and in the soak with --strict and
# reordering. on_nic.sh explains MOVES.
function(client_test name)
	cmake_parse_arguments(PARSE_ARGV 1 ARG "SOAK" "SIM" "MOVES;COMMAND;ENV")
	list(POP_FRONT ARG_MOVES mebibytes)
	list(JOIN ARG_MOVES " " work)
	set(options_sampled --seed 1)
	set(options_strict --strict)
	set(options_strict_reordered --strict --seed 2)
	foreach(provider stock dverbs)
		foreach(mode sampled strict strict_reordered)
			set(label interop)
			if(ARG_SOAK OR mode STREQUAL strict_reordered)
				set(label soak)
			endif()
			set(test interop.${name}.${provider}.${mode})
			add_test(NAME ${test} COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/on_nic.sh
				${mebibytes} "${work}" --sim ${ARG_SIM} --provider ${provider} ${options_${mode}}
				-- env ${ARG_ENV} ${ARG_COMMAND})
			set_tests_properties(${test} PROPERTIES TIMEOUT 300 LABELS ${label}
				ENVIRONMENT DVERBS=$<TARGET_FILE:dverbs-command>)
		endforeach()
	endforeach()
endfunction()

set(newest LD_LIBRARY_PATH=${DVERBS_MPI_PREFIX}/lib)
set(libfabric_on_nic ${newest} FI_PROVIDER=efa FI_EFA_ENABLE_SHM_TRANSFER=0 FI_EFA_USE_DEVICE_RDMA=1
	FI_EFA_USE_HUGE_PAGE=0)

# Built against the distro's libfabric, and run on conda-forge's.
dverbs_test_program(interop-libfabric SOURCES libfabric.c LIBRARIES fabric)
set_target_properties(interop-libfabric PROPERTIES ENABLE_EXPORTS ON)
foreach(own_path 0 1)
	set(settings ${libfabric_on_nic} FI_EFA_USE_DATA_PATH_DIRECT=${own_path})
	foreach(fabric efa efa-direct)
		set(client MOVES 10 send write read ENV ${settings} CK_RUN_CASE=${fabric}
			COMMAND ${DVERBS_ISOLATED} $<TARGET_FILE:interop-libfabric>)
		client_test(libfabric.${fabric}.own_path_${own_path} SIM efa,efa ${client})
		client_test(libfabric.${fabric}.own_path_${own_path}.newest SIM efa-newest,efa-newest
			${client} SOAK)
	endforeach()
	foreach(type dgram rdm)
		client_test(fi_pingpong.${type}.own_path_${own_path} SIM efa MOVES 0 send ENV ${settings}
			COMMAND ${DVERBS_PAIR} fi_pingpong -p efa -e ${type} -c -I 20 -S 1024)
	endforeach()
endforeach()

client_test(ucx-1.22.srd SIM efa,efa MOVES 4 send write read
	ENV ${newest} UCX_TLS=srd ORIGIN_PORT=efa_0:1 TARGET_PORT=efa_1:1 EXPECT_UCX=1.22
		EXPECT_TRANSPORT=srd/efa_0:1
	COMMAND ${DVERBS_ISOLATED} $<TARGET_FILE:interop-ucx>)

add_subdirectory(mpi)

function(pyverbs_test name label nic)
	add_test(NAME interop.pyverbs.${name}
		COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pyverbs.sh ${nic} ${ARGN})
	set_tests_properties(interop.pyverbs.${name} PROPERTIES TIMEOUT 600 LABELS ${label}
		ENVIRONMENT DVERBS=$<TARGET_FILE:dverbs-command>)
endfunction()

pyverbs_test(efa interop efa --sim efa)
pyverbs_test(mlx5 interop mlx5 --sim mlx5:extras=1)
pyverbs_test(mlx5-roce soak mlx5 --sim mlx5-roce:extras=1)
pyverbs_test(efa.strict soak efa --sim efa --strict)
pyverbs_test(mlx5.strict soak mlx5 --sim mlx5:extras=1 --strict)
