# rdma_cm on the simulated ConnectX.

pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
add_library(sim-cm-raw STATIC raw.c)
target_link_libraries(sim-cm-raw PUBLIC PkgConfig::RDMACM)

dverbs_test_program(sim-cm-script SOURCES script.c transcript.c LIBRARIES sim-cm-raw)
set(compare ${CMAKE_CURRENT_SOURCE_DIR}/compare.sh)
dverbs_add_test(sim.cm.script SIM mlx5-roce PROVIDER stock
	COMMAND ${compare} $<TARGET_FILE:sim-cm-script>)
if(EXISTS ${DVERBS_PEERS}/linux/vmlinuz)
	# The kernel would log its refusal of the forked child amid the answers.
	add_test(NAME interop.kernel.cm COMMAND ${compare}
		${PROJECT_SOURCE_DIR}/tests/interop/kernel/boot.sh ${DVERBS_PEERS}/linux
		"dmesg -n 3 && $<TARGET_FILE:sim-cm-script>" $<TARGET_FILE:sim-cm-script>)
	set_tests_properties(interop.kernel.cm PROPERTIES TIMEOUT 300 LABELS interop)
endif()

dverbs_test_program(sim-cm SOURCES model.c LIBRARIES sim-cm-raw)
function(cm_case case profile)
	dverbs_add_test(sim.cm.${case} SIM ${profile} PROVIDER stock ${ARGN} COMMAND sim-cm
		ENV CK_RUN_CASE=${case} ASAN_OPTIONS=use_sigaltstack=0) # or a cancelled thread trips it
endfunction()
set(hasty mlx5:cm_timeout_ms=30)
cm_case(plain mlx5,mlx5)
cm_case(timeouts ${hasty},${hasty})
cm_case(mixed mixed)
cm_case(loss ${hasty},${hasty} FAULT cm-loss=30% SEED 1)
cm_case(reject mlx5-roce FAULT cm-reject=1)
cm_case(fatal mlx5,mlx5 FAULT fatal=2)
cm_case(efa efa)

# Unmodified programs, on the stock provider and on ours.
function(cm_client client name profile)
	foreach(provider stock dverbs)
		set(test interop.cm.${client}.${name}.${provider})
		add_test(NAME ${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/clients.sh ${client}
			--provider ${provider} --sim ${profile},${profile} ${ARGN})
		set_tests_properties(${test} PROPERTIES TIMEOUT 120 LABELS ${label}
			ENVIRONMENT "DVERBS=$<TARGET_FILE:dverbs-command>;${environment}")
	endforeach()
endfunction()

if(NOT DVERBS_PEERS)
	return()
endif()

add_library(sim-cm-second-listen MODULE second_listen.c)
target_link_libraries(sim-cm-second-listen PRIVATE PkgConfig::RDMACM ${CMAKE_DL_LIBS})
target_compile_options(sim-cm-second-listen PRIVATE -fno-sanitize=all)
target_link_options(sim-cm-second-listen PRIVATE -fno-sanitize=all)
set_target_properties(sim-cm-second-listen PROPERTIES
	LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(environment SECOND_LISTEN_LIBRARY=$<TARGET_FILE:sim-cm-second-listen>)

set(quick rping rping_loopback ucmatose udaddy rdma_server rstream)
set(slow mckey write_bw read_bw send_bw_ud fio libfabric)
set(label interop)
foreach(client IN LISTS quick)
	cm_client(${client} infiniband mlx5)
endforeach()
foreach(client IN LISTS quick slow)
	cm_client(${client} roce mlx5-roce)
endforeach()
cm_client(ucmatose_by_gid infiniband mlx5)
cm_client(rping old_kernel mlx5:af_ib=0:ioctl=0)
cm_client(udaddy old_kernel mlx5-roce:af_ib=0)
cm_client(rping virtual_function mlx5:vf:pkey=0x8001:pkey_index=1)
cm_client(ucmatose lossy mlx5:cm_timeout_ms=100 --fault cm-loss=20% --seed 1)

set(label soak)
foreach(client IN LISTS slow)
	cm_client(${client} infiniband mlx5)
endforeach()
foreach(client IN LISTS quick slow)
	cm_client(${client} strict mlx5-roce --strict)
endforeach()

# rdma-core 65 and libfabric 2.6. That rping can hang as it exits, on any kernel: one thread sees
# an event, and another destroys the id with it before it is read.
list(FILTER quick EXCLUDE REGEX rping)
set(label interop)
set(environment "PATH=${DVERBS_MPI_PREFIX}/bin:$ENV{PATH}")
foreach(client IN LISTS quick ITEMS libfabric)
	cm_client(${client} conda mlx5)
endforeach()
