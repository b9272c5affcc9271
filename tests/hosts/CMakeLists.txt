# Hosts as they really are: the simulated EFA's rules, and our choice of NICs, ports and paths.
set(here ${CMAKE_CURRENT_SOURCE_DIR})

dverbs_test_program(hosts-efa-model SOURCES efa_model.c)
function(efa_model_test name case)
	dverbs_add_test(hosts.efa.${name} COMMAND hosts-efa-model ENV CK_RUN_CASE=${case} ${ARGN})
endfunction()
efa_model_test(order order SIM efa,efa SEED 1 STRICT)
efa_model_test(order.65 order SIM efa,efa SEED 2 PROVIDER stock RDMA_CORE 65)
efa_model_test(rules rules SIM efa:ah_aborts:empty_needs_key:gpu_pointers,efa)
efa_model_test(generations generations SIM efa0-read,efa)
efa_model_test(hang hang SIM efa:hang=2,efa STRICT)
dverbs_add_test(hosts.efa.reports COMMAND ${here}/efa_reports.sh $<TARGET_FILE:hosts-efa-model>)
