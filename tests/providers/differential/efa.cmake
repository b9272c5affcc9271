dverbs_test_program(differential-efa LIBRARIES efa
	SOURCES driver.c efa_attempts.c efa_objects.c efa_traffic.c)

# 16-bit request ids are each provider's own choice.
set(ids req_id event=descriptor,queue=sq:raw@0-1 event=descriptor,queue=rq:raw@8-9
	event=completion:raw@0-1)
# Older releases ask for 16-byte completion entries, and have a shorter QP command.
set(short_entries name=create_cq:entry_size name=create_cq:udata event=completion:raw
	name=create_qp:udata)
# This holds the address of the counter.
set(pointers name=create_counter:udata@16-23)

# Late requests land by the clock, so two runs with them would differ: late_rdma=0.
# Before release 44, stock lacks efadv calls that the driver links to.
if(system_release GREATER_EQUAL 44)
	differential_test(efa.system DRIVER differential-efa SIM efa:write=0:cq_doorbell=0:late_rdma=0 SEED 1
		CALLS 15000 EXEMPT ${ids} ${short_entries} ${pointers})
endif()

function(efa_against_65 name profile)
	differential_test(efa.${name} DRIVER differential-efa SIM ${profile}:late_rdma=0 RDMA_CORE 65 ${ARGN}
		EXEMPT ${ids} ${pointers})
endfunction()

set(wide efa2:inline_buf_size_ex=80)
efa_against_65(wrap ${wide}:cq_doorbell SEED 1 CALLS 200000 TIMEOUT 600)
efa_against_65(id64 efa-newest:max_tx_batch=0:min_sq_wr=0 SEED 2 CALLS 8000)
efa_against_65(first_generation efa0:cq_events=0:cq_doorbell=0 SEED 3 CALLS 5000)
efa_against_65(old_kernel ${wide}:ioctl=0:max_tx_batch=3:sub_cqs=2:qpn_generations SEED 4 CALLS 5000)
efa_against_65(soak.id64 efa-newest:cq_doorbell=0 SEED 5 CALLS 500000 LABEL soak TIMEOUT 1800)
efa_against_65(soak.sub_cqs efa1:sub_cqs=3 SEED 6 CALLS 500000 LABEL soak TIMEOUT 1800)
