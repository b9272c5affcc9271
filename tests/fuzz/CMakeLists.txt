# libFuzzer targets, built with clang and -DDVERBS_FUZZ=ON.

option(DVERBS_FUZZ "Build the libFuzzer targets, which need clang" OFF)

# Never built. It tells clang-tidy how to read these sources in a build without fuzzers.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(fuzz-sources PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(fuzz-sources PRIVATE provider-common sim-device)

if(NOT DVERBS_FUZZ)
	return()
elseif(NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
	message(FATAL_ERROR "DVERBS_FUZZ needs clang: configure with -DCMAKE_C_COMPILER=clang")
endif()

add_custom_target(fuzzers)

# The sources include the code under test, which is then instrumented with the target.
# BRIEFLY takes options for the short run.
function(dverbs_fuzzer name)
	cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES;BRIEFLY")
	set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
	add_executable(fuzz-${name} ${ARG_SOURCES})
	target_compile_options(fuzz-${name} PRIVATE ${sanitizers})
	target_link_options(fuzz-${name} PRIVATE ${sanitizers})
	target_link_libraries(fuzz-${name} PRIVATE ${ARG_LIBRARIES})
	set_target_properties(fuzz-${name} PROPERTIES
		RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
	add_dependencies(fuzzers fuzz-${name})
	add_test(NAME fuzz.${name} COMMAND fuzz-${name} -seed=1 -runs=50000 ${ARG_BRIEFLY})
	add_test(NAME fuzz.${name}.soak COMMAND fuzz-${name} -max_total_time=120 -timeout=60)
	set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 300)
	set_tests_properties(fuzz.${name}.soak PROPERTIES TIMEOUT 600 LABELS soak)
endfunction()

set(efa ${PROJECT_SOURCE_DIR}/providers/efa)
dverbs_fuzzer(efa-poll LIBRARIES provider-common
	SOURCES efa_poll.c ${efa}/cq.c ${efa}/mapping.c ${efa}/poll.c
	${efa}/queue.c ${efa}/wc.c)

dverbs_fuzzer(sim-mlx5-wqe LIBRARIES dverbs-headers
	SOURCES sim_mlx5_wqe.c ${PROJECT_SOURCE_DIR}/sim/mlx5/wqe.c)
target_include_directories(fuzz-sim-mlx5-wqe PRIVATE ${PROJECT_SOURCE_DIR}/sim)

get_target_property(device_sources sim-device SOURCES)
add_library(fuzzed-sim OBJECT ${device_sources} sim_client.c sim_memory.c)
target_include_directories(fuzzed-sim PUBLIC ${PROJECT_SOURCE_DIR}/sim)
target_compile_options(fuzzed-sim PRIVATE -fno-strict-aliasing
	-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
target_link_libraries(fuzzed-sim PUBLIC dverbs-common dverbs-uapi PkgConfig::JANSSON)
set(briefly BRIEFLY -runs=5000 -len_control=0 -max_len=400)
dverbs_fuzzer(sim-commands SOURCES sim_commands.c LIBRARIES fuzzed-sim ${briefly})
dverbs_fuzzer(sim-descriptors SOURCES sim_descriptors.c LIBRARIES fuzzed-sim ${briefly})

get_target_property(direct_sources dverbs SOURCES)
list(REMOVE_ITEM direct_sources limits.c peer.c provider.c queues.c)
list(TRANSFORM direct_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/direct/)
dverbs_fuzzer(direct-poll SOURCES direct_poll.c ${direct_sources}
	LIBRARIES dverbs-common PkgConfig::IBVERBS)
target_include_directories(fuzz-direct-poll PRIVATE ${PROJECT_SOURCE_DIR}/lib)

get_target_property(link_sources dvlink-objects SOURCES)
list(TRANSFORM link_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/link/)
dverbs_fuzzer(link-packets LIBRARIES dverbs dverbs-common
	BRIEFLY -runs=3000 -len_control=0 -max_len=1000
	SOURCES link_packets.c ${link_sources} ${PROJECT_SOURCE_DIR}/lib/link/monitor.c)
target_include_directories(fuzz-link-packets PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_options(fuzz-link-packets PRIVATE
	LINKER:--wrap=readlink,--wrap=process_vm_readv,--wrap=process_vm_writev)

set(mlx5_sources buffer.c cq.c datapath/cqe.c device.c owners.c datapath/poll.c datapath/poll_ex.c settings.c
	datapath/srq_list.c datapath/stall.c uar.c)
list(TRANSFORM mlx5_sources PREPEND ${PROJECT_SOURCE_DIR}/providers/mlx5/)
dverbs_fuzzer(mlx5-poll LIBRARIES provider-common PkgConfig::IBVERBS
	SOURCES mlx5_poll.c ${mlx5_sources})
