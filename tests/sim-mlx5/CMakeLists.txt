# Tests of the ConnectX model. They run on the stock provider, which is its judge.

add_library(sim-mlx5-ends STATIC ends.c raw.c)
target_link_libraries(sim-mlx5-ends PUBLIC test-support ${IBVERBS_LIBDIR}/libmlx5.so)
dverbs_test_program(sim-mlx5-model LIBRARIES sim-mlx5-ends
	SOURCES model.c commands.c cq.c datagram.c errors.c memory.c reliable.c shared.c)
foreach(program broken_poster faults misuse scale settings)
	dverbs_test_program(sim-mlx5-${program} SOURCES ${program}.c LIBRARIES sim-mlx5-ends)
endforeach()

function(model_test name profile)
	dverbs_add_test(sim-mlx5.${name} SIM ${profile},${profile} PROVIDER stock ${ARGN})
endfunction()

set(model COMMAND sim-mlx5-model)
model_test(infiniband mlx5 ${model})
model_test(roce mlx5-roce STRICT ${model})
model_test(old_kernel mlx5:ioctl=0:cqe_version=0 STRICT ${model} ENV CK_EXCLUDE_TAGS=ioctl)
model_test(no_blueflame mlx5:blueflame=0 ${model} ENV CK_RUN_CASE=reliable MLX5_QP_SIGNATURE=1)
model_test(65.infiniband mlx5:first_uar=70000 RDMA_CORE 65 STRICT ${model})
model_test(65.legacy_uars mlx5-roce:dynamic_uar=0 RDMA_CORE 65 ${model})
dverbs_add_test(sim-mlx5.our_provider SIM mlx5,mlx5 STRICT ${model})
model_test(settings mlx5:atomics=0:scatter_to_cqe=0:ece=0:odp=0:device_memory=0:max_qp=2
	COMMAND sim-mlx5-settings)
model_test(misuse mlx5 COMMAND sim-mlx5-misuse)
model_test(scale mlx5 COMMAND sim-mlx5-scale ENV SCALE_QPS=500 SCALE_PROCESSES=8)
model_test(full_scale mlx5 COMMAND sim-mlx5-scale ENV SCALE_QPS=10000 SCALE_PROCESSES=64
	LABEL soak TIMEOUT 600)

foreach(fault rnr=1 unreachable=1 ud-loss=0.5 port-down=3 fatal=3)
	string(REGEX REPLACE "=.*" "" case ${fault})
	string(REPLACE "-" "_" case ${case})
	model_test(fault.${case} mlx5 FAULT ${fault} SEED 1 COMMAND sim-mlx5-faults
		ENV CK_RUN_CASE=${case})
endforeach()

add_test(NAME sim-mlx5.trace COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/trace.sh
	$<TARGET_FILE:dverbs-command> $<TARGET_FILE:sim-mlx5-broken_poster>
	$<TARGET_FILE:sim-mlx5-faults>)
set_tests_properties(sim-mlx5.trace PROPERTIES TIMEOUT 120)

# The program passes, and the run must fail all the same, for the rule that is named.
function(broken_rule rule)
	foreach(case ${ARGN})
		add_test(NAME sim-mlx5.strict.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/breaks.sh
			${rule} $<TARGET_FILE:dverbs-command> $<TARGET_FILE:sim-mlx5-broken_poster>)
		set_tests_properties(sim-mlx5.strict.${case} PROPERTIES
			TIMEOUT 120 ENVIRONMENT CK_RUN_CASE=${case})
	endforeach()
endfunction()

broken_rule(doorbell-ahead
	doorbell_before_record doorbell_before_wqe record_inside_wqe arm_before_record)
broken_rule(missing-doorbell no_doorbell no_doorbell_and_waiting)
broken_rule(wrong-index stale_wqe)
broken_rule(reserved-bits reserved_bit)
broken_rule(bad-opcode unknown_opcode)
broken_rule(bad-size inline_past_the_end)
broken_rule(bad-inline inline_read)
broken_rule(bad-length short_atomic)
broken_rule(bad-signature unsigned_wqe)
broken_rule(too-many-sges read_of_31_sges)
broken_rule(ring-overrun never_signalled too_many_receives)
broken_rule(cq-overrun never_polled)
broken_rule(not-ready before_rts)
broken_rule(wrong-uar another_uar)
broken_rule(stray-store beside_the_register)
broken_rule(blueflame-bytes blueflame_differs)
broken_rule(blueflame-size blueflame_cut_short)
broken_rule(blueflame-half blueflame_never_toggles)
broken_rule(unmapped-memory unmapped_buffer)
