add_library(direct-pair STATIC pair.c)
target_link_libraries(direct-pair PUBLIC verbs-setup dverbs test-support)

dverbs_test_program(test-direct
	SOURCES entries.c lifetime.c lists.c mixed.c refusals.c sleep.c suite.c traffic.c
	LIBRARIES direct-pair)
dverbs_test_program(test-direct-efa SOURCES efa.c LIBRARIES direct-pair efa)
dverbs_test_program(test-direct-mlx5 SOURCES mlx5.c LIBRARIES direct-pair)

# Trapping each doorbell is too slow for the runs past the 16-bit wrap, which are tagged "long".
function(add_direct_tests name)
	dverbs_add_test(direct-${name} COMMAND test-direct ${ARGN} STRICT ENV CK_EXCLUDE_TAGS=long)
endfunction()

add_direct_tests(efa SIM efa:max_tx_batch=5:cq_doorbell=0:empty_needs_key)
add_direct_tests(efa-stock-65 SIM efa-newest PROVIDER stock RDMA_CORE 65)
add_direct_tests(mlx5 SIM mlx5)
add_direct_tests(mlx5-full-address SIM mlx5:compact_av=0)
add_direct_tests(mlx5-stock SIM mlx5-roce PROVIDER stock)
add_direct_tests(mlx5-stock-65 SIM mlx5 PROVIDER stock RDMA_CORE 65)

dverbs_add_test(direct-efa-reordered COMMAND test-direct SIM efa-newest:sub_cqs=3 SEED 7
	ENV CK_RUN_CASE=traffic)
dverbs_add_test(direct-efa-lists-reordered COMMAND test-direct SIM efa:empty_needs_key SEED 7
	ENV CK_RUN_CASE=lists)
foreach(nic efa mlx5)
	dverbs_add_test(direct-${nic}-wrap COMMAND test-direct SIM ${nic} ENV CK_INCLUDE_TAGS=long)
	dverbs_add_test(direct-${nic}-sampled-sleep COMMAND test-direct SIM ${nic}
		ENV CK_RUN_CASE=sleep)
endforeach()

dverbs_add_test(direct-efa-only COMMAND test-direct-efa SIM efa-newest STRICT)
dverbs_add_test(direct-efa-only-stock-65 COMMAND test-direct-efa SIM efa-newest STRICT
	PROVIDER stock RDMA_CORE 65)
dverbs_add_test(direct-mlx5-only COMMAND test-direct-mlx5 SIM mlx5 STRICT)
dverbs_add_test(direct-mlx5-only-stock COMMAND test-direct-mlx5 SIM mlx5 STRICT PROVIDER stock)

# A sanitizer makes system calls of its own, and must be loaded before Python.
if(NOT DVERBS_SANITIZE)
	dverbs_test_program(test-no-system-calls SOURCES no_system_calls.c LIBRARIES direct-pair)
	dverbs_add_test(direct-efa-no-system-calls COMMAND test-no-system-calls SIM efa)
	dverbs_add_test(direct-mlx5-no-system-calls COMMAND test-no-system-calls SIM mlx5)
	foreach(nic efa mlx5)
		dverbs_add_test(direct-${nic}-from-python SIM ${nic} STRICT COMMAND python3
			${CMAKE_CURRENT_SOURCE_DIR}/from_python.py $<TARGET_FILE:dverbs>)
	endforeach()
endif()

foreach(profile efa mlx5 mlx5-roce)
	dverbs_add_test(direct-example-${profile} COMMAND example-direct-write SIM ${profile} STRICT)
	dverbs_add_test(direct-all-to-all-${profile} COMMAND example-all-to-all SIM ${profile} SEED 1)
endforeach()
