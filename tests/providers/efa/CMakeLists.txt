dverbs_test_program(test-efa-provider LIBRARIES efa
	SOURCES claims.c completions.c device.c differences.c reports.c suite.c transfers.c)

# EFA_TEST_HAS tells the tests what the profile offers, and whether there is time for long ones.
set(p5 SIM efa1:cq_doorbell=0 ENV EFA_TEST_HAS=ioctl,time)
set(newest SIM efa-newest:max_llq_size=256k SEED 1
	ENV EFA_TEST_HAS=ioctl,wide,id64,counters,polling128)
# Values that no source gives, on a kernel without ioctl methods.
set(odd_values sub_cqs=4:max_tx_batch=3:min_sq_wr=64:cq_doorbell:qpn_generations:ioctl=0)
set(odd SIM efa1:inline_buf_size_ex=80:max_sge_rd=4:${odd_values} SEED 2 ENV EFA_TEST_HAS=wide)
set(excess SIM efa1:max_sge_rd=4:max_sq_sge=8 ENV EFA_TEST_HAS=excess)
set(silence SIM efa1 FAULT unreachable=0.5 SEED 1 ENV EFA_TEST_HAS=silence CK_RUN_CASE=silence)

function(efa_test name)
	dverbs_add_test(efa.${name} STRICT ${ARGN} COMMAND test-efa-provider)
endfunction()

foreach(device p5 newest odd silence)
	efa_test(${device} PROVIDER dverbs ${${device}})
	efa_test(${device}.stock65 PROVIDER stock RDMA_CORE 65 ${${device}})
endforeach()
efa_test(excess PROVIDER dverbs ${excess} CK_RUN_CASE=differences)
# Before rdma-core 44 (libibverbs 1.14.44), stock lacks efadv calls that the program links to.
if(IBVERBS_VERSION VERSION_GREATER_EQUAL 1.14.44)
	efa_test(p5.stock PROVIDER stock ${p5})
endif()
# Our library takes the efadv calls while the stock provider has the device, and passes each on.
efa_test(newest.forwarded PROVIDER stock RDMA_CORE 65 ${newest} EFA_TEST_FORWARDS=1
	LD_LIBRARY_PATH=$<TARGET_FILE_DIR:efa>:${DVERBS_PEERS}/rdma-core-65/lib)
foreach(release 53 57 59 63 65)
	efa_test(newest.libibverbs${release} PROVIDER dverbs RDMA_CORE ${release} ${newest})
endforeach()
