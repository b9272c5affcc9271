add_library(link-world OBJECT world.c)
target_include_directories(link-world PUBLIC ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(link-world PUBLIC test-support)

set(monitor ${PROJECT_SOURCE_DIR}/lib/link/memory/monitor.c)
dverbs_test_program(link-suite LIBRARIES link-world dvlink-objects SOURCES ${monitor}
	suite.c access.c arrivals.c churn.c device_memory.c flow.c formats.c messages.c model.c
	peers.c polling.c striping.c transfers.c waiting.c)
dverbs_test_program(link-rails SOURCES rails.c LIBRARIES link-world dvlink)
dverbs_test_program(link-cache SOURCES cache.c LIBRARIES link-world dvlink)
dverbs_test_program(link-cache-blind SOURCES cache.c blind_monitor.c
	LIBRARIES link-world dvlink-objects)

set(faults reorder=20%,delay=2%,rnr=5%)
set(nic LINK_MODE=nic LINK_RAILS=1)
set(two_rails LINK_MODE=nic LINK_RAILS=2)
set(faulty LINK_FAULTS=1 CK_EXCLUDE_TAGS=crowds)

dverbs_add_test(link-shm COMMAND link-suite ENV LINK_MODE=shm LINK_SEEDS=5)
dverbs_add_test(link-efa COMMAND link-suite SIM efa SEED 1 ENV ${nic} LINK_UNORDERED=1)
dverbs_add_test(link-mlx5 COMMAND link-suite SIM mlx5 SEED 1 ENV ${nic})
dverbs_add_test(link-efa-rails COMMAND link-suite SIM efa:max_rdma_size=20000,efa:max_sge_rd=4
	SEED 2 FAULT ${faults} ENV ${two_rails} ${faulty})
dverbs_add_test(link-mlx5-rails COMMAND link-suite SIM mlx5,mlx5 SEED 3 FAULT ${faults}
	ENV ${two_rails} ${faulty} LINK_SHARED_INITIATORS=1)
dverbs_add_test(link-linked COMMAND link-suite SIM efa SEED 4 FAULT ${faults}
	ENV LINK_MODE=linked LINK_RAILS=1 ${faulty})
dverbs_add_test(link-efa-without-rdma COMMAND link-suite SIM efa:read=0:write=0 SEED 5
	ENV ${nic} LINK_NO_RDMA=1 CK_EXCLUDE_TAGS=crowds)

# Hosts as clusters have them.
function(host_test name profile rails cases)
	foreach(case ${cases})
		string(REPLACE " " "-" test link-host-${name}-${case})
		dverbs_add_test(${test} COMMAND link-suite SIM ${profile} SEED 6
			ENV LINK_MODE=nic LINK_RAILS=${rails} CK_RUN_CASE=${case})
	endforeach()
endfunction()
host_test(no-events efa:cq_events=0 1 waiting)
host_test(no-writes efa:write=0 1 "device memory")
set(late mlx5:adaptive_routing:write_delay=20000)
host_test(late-writes ${late} 1 transfers)
host_test(late-rails ${late},${late} 2 "transfers;striping")
foreach(host p5:8 p6:4 mixed:1)
	string(REPLACE : ";" host ${host})
	list(POP_FRONT host name rails)
	dverbs_add_test(link-host-${name}-memlock COMMAND link-suite SIM ${name}:memlock=8m TIMEOUT 300
		ENV LINK_MODE=nic LINK_RAILS=${rails} LINK_MEMLOCK=1)
	dverbs_add_test(link-host-${name}-soak COMMAND link-suite SIM ${name} LABEL soak TIMEOUT 900
		ENV LINK_MODE=nic LINK_RAILS=${rails})
endforeach()
foreach(request 20 21)
	dverbs_add_test(link-host-hang-${request} COMMAND link-rails SIM efa,efa:hang=${request}
		ENV ${two_rails})
endforeach()

foreach(device efa mlx5)
	dverbs_add_test(link-${device}-strict COMMAND link-suite SIM ${device} STRICT
		ENV ${nic} CK_RUN_CASE=transfers)
	dverbs_add_test(link-${device}-stock COMMAND link-suite SIM ${device} PROVIDER stock
		RDMA_CORE 65 ENV ${nic} CK_EXCLUDE_TAGS=crowds)
	# Consecutive descriptors, so that the fault takes each rail and meets each kind of request.
	foreach(fault port-down=40 port-down=41 port-down=47 port-down=48 fatal=40 fatal=41 fatal=47)
		dverbs_add_test(link-${device}-${fault} COMMAND link-rails SIM ${device},${device}
			FAULT ${fault} ENV ${two_rails})
	endforeach()
	dverbs_add_test(link-${device}-soak COMMAND link-suite SIM ${device},${device} SEED 6
		FAULT ${faults} LABEL soak TIMEOUT 900
		ENV LINK_MODE=linked LINK_RAILS=2 LINK_FAULTS=1 LINK_SEEDS=100)
endforeach()

dverbs_test_program(link-defaults LIBRARIES link-world dvlink SOURCES defaults/suite.c
	defaults/bystanders.c defaults/endings.c defaults/fairness.c defaults/processes.c
	defaults/rails.c defaults/registrations.c)
function(defaults_test name)
	dverbs_add_test(link-defaults-${name} COMMAND link-defaults ${ARGN} LINK_DEFAULTS=1)
endfunction()
defaults_test(shm ENV LINK_MODE=shm)
defaults_test(linked SIM efa ENV LINK_MODE=linked CK_RUN_CASE=processes)
defaults_test(efa0 SIM efa0 ENV ${nic} CK_RUN_CASE=endings)
defaults_test(memlock SIM efa:memlock=24m ENV ${nic} LINK_MEMLOCK=1 CK_RUN_CASE=memlock)
defaults_test(no-retries SIM efa:rnr_retry=0 ENV ${nic} CK_RUN_CASE=bystanders)
defaults_test(strict SIM efa STRICT ENV ${nic} CK_RUN_CASE=registrations)
foreach(device efa mlx5)
	defaults_test(${device} SIM ${device} ENV ${nic})
	defaults_test(${device}-64-victims SIM ${device} LABEL soak
		ENV ${nic} LINK_VICTIMS=64 CK_RUN_CASE=bystanders)
	defaults_test(${device}-passing-faults SIM ${device},${device} SEED 1 FAULT unreachable=1%
		ENV ${nic} LINK_RAIL_FAULTS=passing)
	defaults_test(${device}-lasting-faults SIM ${device},${device},${device}
		FAULT port-down=40,fatal=90 ENV ${nic} LINK_RAIL_FAULTS=lasting)
endforeach()

dverbs_test_program(link-chaos SOURCES chaos/rank.c chaos/supervisor.c LIBRARIES link-world dvlink)
function(chaos_test name)
	dverbs_add_test(link-chaos-${name} COMMAND link-chaos ${ARGN})
	dverbs_add_test(link-chaos-${name}-soak COMMAND link-chaos ${ARGN} LINK_SEEDS=40
		LABEL soak TIMEOUT 1800)
endfunction()
chaos_test(shm ENV LINK_MODE=shm)
chaos_test(efa-without-rdma SIM efa:read=0:write=0 SEED 1 ENV LINK_MODE=nic)
foreach(device efa mlx5)
	chaos_test(${device} SIM ${device} SEED 2 FAULT ${faults} ENV LINK_MODE=nic)
	chaos_test(${device}-linked SIM ${device},${device} SEED 3
		FAULT port-down=3000,unreachable=0.1% ENV LINK_MODE=linked LINK_RAIL_FAULTS=1)
endforeach()

dverbs_add_test(link-cache COMMAND link-cache SIM efa:max_mr=16 STRICT ENV ${nic})
dverbs_add_test(link-cache-soak COMMAND link-cache SIM efa:max_mr=16 STRICT LABEL soak
	ENV ${nic} LINK_ALL_ROWS=1)
# The parts with threads, as the whole would take minutes.
if(DVERBS_SANITIZE STREQUAL "thread")
	dverbs_add_test(link-threads-waiting COMMAND link-suite SIM efa
		ENV LINK_MODE=linked LINK_RAILS=1 CK_RUN_CASE=waiting)
	dverbs_add_test(link-threads-cache COMMAND link-cache SIM efa ENV ${nic} CK_RUN_CASE=threads)
endif()
# The simulator pins through io_uring. Where that is forbidden, a stale registration seems to work.
if(NOT CMAKE_CROSSCOMPILING)
	include(CheckCSourceRuns)
	check_c_source_runs([[
		#include <sys/syscall.h>
		#include <unistd.h>
		int main(void) { long attr[32] = { 0 }; return syscall(SYS_io_uring_setup, 1, attr) < 0; }
	]] DVERBS_HAS_IO_URING)
endif()
if(DVERBS_HAS_IO_URING)
	dverbs_add_test(link-cache-blind COMMAND link-cache-blind SIM efa STRICT
		ENV ${nic} CK_RUN_CASE=pages)
	set_tests_properties(link-cache-blind PROPERTIES
		PASS_REGULAR_EXPRESSION "a stale registration was used")
endif()

# The library shows that it compiles as it is.
add_library(link-view OBJECT write_through_view.c)
target_link_libraries(link-view PRIVATE link-world)
add_test(NAME link-views-are-read-only COMMAND ${CMAKE_C_COMPILER} -fsyntax-only -DWRITE
	-I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/lib
	${CMAKE_CURRENT_SOURCE_DIR}/write_through_view.c)
set_tests_properties(link-views-are-read-only PROPERTIES
	TIMEOUT 60 ENVIRONMENT LC_ALL=C PASS_REGULAR_EXPRESSION "error: .*read-only")

dverbs_add_test(link-idle-peers COMMAND link-idle-peers SIM efa)
set(perf dverbs-command perf --verify --time 0)
foreach(device efa mlx5)
	dverbs_add_test(link-${device}-example COMMAND example-kv-cache SIM ${device},${device}
		SEED 7 FAULT ${faults})
	dverbs_add_test(link-${device}-16-ranks COMMAND ${perf} --ranks 16 --max-size 9000
		SIM ${device} SEED 8)
	dverbs_add_test(link-${device}-16-ranks-soak
		COMMAND dverbs-command perf --verify --ranks 16 SIM ${device},${device}
		SEED 9 FAULT ${faults} LABEL soak TIMEOUT 900)
endforeach()
dverbs_add_test(link-shm-16-ranks COMMAND ${perf} --shm --ranks 16 --max-size 9000)
dverbs_add_test(link-shm-long-messages COMMAND ${perf} --shm --time 10)
dverbs_add_test(link-two-hosts COMMAND ${DVERBS_ISOLATED} ${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.sh
	SIM efa)
dverbs_add_test(link-perf-refuses COMMAND ${perf} --ranks 1)
set_tests_properties(link-perf-refuses PROPERTIES PASS_REGULAR_EXPRESSION "from 2 to 256")
