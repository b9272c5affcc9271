# Hosts as they really are: the simulated NICs' rules, and our choice of NICs, ports and paths.
set(here ${CMAKE_CURRENT_SOURCE_DIR})

dverbs_test_program(hosts-efa-model SOURCES efa_model.c)
function(efa_model_test name case)
	dverbs_add_test(hosts.efa.${name} COMMAND hosts-efa-model ENV CK_RUN_CASE=${case} ${ARGN})
endfunction()
efa_model_test(order order SIM efa,efa SEED 1 STRICT)
efa_model_test(order.65 order SIM efa,efa SEED 2 PROVIDER stock RDMA_CORE 65)
efa_model_test(rules rules SIM efa:empty_needs_key:gpu_pointers,efa)
efa_model_test(generations generations SIM efa0-read,efa)
efa_model_test(hang hang SIM efa:hang=2,efa STRICT)
dverbs_add_test(hosts.efa.reports COMMAND ${here}/efa_reports.sh $<TARGET_FILE:hosts-efa-model>)

dverbs_test_program(hosts-mlx5-model SOURCES mlx5_model.c)
function(mlx5_model_test case profile)
	dverbs_add_test(hosts.mlx5.${case} COMMAND hosts-mlx5-model SIM ${profile},${profile} SEED 1
		PROVIDER stock ENV CK_RUN_CASE=${case})
endfunction()
mlx5_model_test(order mlx5)
mlx5_model_test(routing mlx5:adaptive_routing)
mlx5_model_test(delay mlx5:write_delay=10000000)

add_library(hosts-station OBJECT station.c)
target_link_libraries(hosts-station PUBLIC test-support dverbs)

# In the order in which paths.c names them.
string(JOIN , ports mlx5:devx mlx5:vf mlx5:pkey=0x8005:pkey_index=3 mlx5:subnet=1
	mlx5:service_levels=0x20 mlx5:dc_rd_atomic=4 mlx5:devx:compact_av=0 mlx5-roce:ipv6
	mlx5-roce:traffic_class=160 mlx5-roce:ipv4=0:ipv6:gid_gap=2:subnet=1
	mlx5-roce:ipv4=0:ipv6:subnet=2 mlx5-roce:roce_off)
dverbs_test_program(hosts-paths SOURCES paths.c LIBRARIES hosts-station)
dverbs_add_test(hosts.paths COMMAND hosts-paths SIM ${ports} STRICT)
dverbs_add_test(hosts.paths.65 COMMAND hosts-paths SIM ${ports} PROVIDER stock RDMA_CORE 65)

set(firmwares efa-newest,efa1,efa)
dverbs_test_program(hosts-efa-peers SOURCES efa_peers.c LIBRARIES hosts-station)
dverbs_add_test(hosts.efa.peers COMMAND hosts-efa-peers SIM ${firmwares})
dverbs_add_test(hosts.efa.peers.65 COMMAND hosts-efa-peers SIM ${firmwares} PROVIDER stock
	RDMA_CORE 65)

dverbs_add_test(hosts.choice COMMAND ${here}/choice.sh)

dverbs_test_program(hosts-endpoints SOURCES endpoints.c LIBRARIES dvlink)
function(endpoints_test case)
	string(JOIN , devices ${ARGN})
	dverbs_add_test(hosts.endpoints.${case} COMMAND hosts-endpoints SIM ${devices}
		ENV CK_RUN_CASE=${case})
endfunction()
endpoints_test(ports mlx5 mlx5:vf mlx5:dc=0 mlx5:subnet=1 mlx5:pkey=0x8005:pkey_index=1 mlx5-roce)
endpoints_test(generations efa0-read efa)
endpoints_test(pointers efa:gpu_pointers)
string(REPEAT ,efa:memlock=1g 7 more)
endpoints_test(pinning efa:memlock=1g${more})
# Without NUMA nodes, so that it does not matter on which CPU the test runs.
string(REPEAT ,efa 15 more)
endpoints_test(turns efa${more})

foreach(host p5 p6 mixed efa:cq_events=0)
	string(REGEX REPLACE ":.*" "" name ${host})
	dverbs_add_test(hosts.check.${name} COMMAND dverbs-command check SIM ${host}:memlock=8m)
endforeach()
