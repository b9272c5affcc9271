# What both providers must do alike.

dverbs_test_program(test-exhaustion SOURCES exhaustion.c objects.c scarcity.c)
dverbs_test_program(test-stress SOURCES stress.c)

function(exhaustion_test name profile groups)
	dverbs_add_test(exhaustion.${name} SIM ${profile} ENV TEST_GROUPS=${groups} ${ARGN}
		COMMAND test-exhaustion)
endfunction()

exhaustion_test(efa efa1:cq_doorbell basic,dmabuf,external)
exhaustion_test(efa.old_kernel efa:ioctl=0:sub_cqs=2 basic)
exhaustion_test(efa.libibverbs65 efa-newest basic,counter RDMA_CORE 65)
exhaustion_test(mlx5 mlx5 basic,dmabuf,mlx5,memic)
exhaustion_test(mlx5.devx mlx5:extras=1 devx)
exhaustion_test(mlx5.old_kernel mlx5:ioctl=0 basic,mlx5)

function(stress_test name profile)
	set(run SIM ${profile} SEED 1 FAULT reorder=0.01,delay=0.001,rnr=0.01 COMMAND test-stress)
	dverbs_add_test(stress.${name} ${run} ENV STRESS_OPERATIONS=30000)
	dverbs_add_test(stress.${name}.soak ${run} ENV STRESS_OPERATIONS=10000000
		LABEL soak TIMEOUT 3600)
endfunction()

stress_test(efa efa)
stress_test(efa.id64 efa-newest:sub_cqs=2)
stress_test(mlx5 mlx5)

# EFA's rings are the kernel's own pages.
dverbs_test_program(test-fork SOURCES fork.c)
dverbs_add_test(fork.mlx5 SIM mlx5 COMMAND test-fork)

dverbs_add_test(step_aside.choice SIM efa COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/choice.sh)

# The isolating script is told to expect the stock provider; the tool itself is left to try ours.
dverbs_add_test(step_aside.read_bw SIM efa
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/step_aside.sh ${IBVERBS_LIBDIR}
	env DVERBS_PROVIDER=stock ${DVERBS_PAIR}
	env DVERBS_PROVIDER=dverbs ib_read_bw -c SRD -x 0 -n 200 -s 4096 -F)

# Programs of other people, so built without our sanitizers.
add_executable(test-opener opener.c)
target_link_libraries(test-opener PRIVATE dverbs-headers ${CMAKE_DL_LIBS})
set_target_properties(test-opener PROPERTIES BUILD_RPATH $ORIGIN/lib)
set(foreign test-opener)
foreach(call create_flow_matcher create_wq dek_create dr_domain_create get_vfio_device_list
		query_device)
	add_library(imports-${call} MODULE importer.c)
	target_compile_definitions(imports-${call} PRIVATE IMPORTED=mlx5dv_${call})
	target_link_libraries(imports-${call} PRIVATE
		-Wl,--no-as-needed ${IBVERBS_LIBDIR}/libmlx5.so PkgConfig::IBVERBS)
	list(APPEND foreign imports-${call})
endforeach()
set_target_properties(${foreign} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
	LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(target ${foreign})
	target_compile_options(${target} PRIVATE -fno-sanitize=all)
	target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()
dverbs_script_test(loading loading.sh
	$<TARGET_FILE:dverbs-command> ${CMAKE_CURRENT_BINARY_DIR} ${IBVERBS_LIBDIR})
