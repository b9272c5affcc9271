get_target_property(device_sources sim-device SOURCES)
add_library(fuzzed-sim OBJECT ${device_sources} sim_client.c sim_memory.c)
target_include_directories(fuzzed-sim PUBLIC ${PROJECT_SOURCE_DIR}/sim)
target_compile_options(fuzzed-sim PRIVATE -fno-strict-aliasing
	-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
target_link_libraries(fuzzed-sim PUBLIC dverbs-common dverbs-uapi PkgConfig::JANSSON)
set(briefly BRIEFLY -runs=5000 -len_control=0 -max_len=400)
dverbs_fuzzer(sim-commands SOURCES sim_commands.c LIBRARIES fuzzed-sim ${briefly})
dverbs_fuzzer(sim-descriptors SOURCES sim_descriptors.c LIBRARIES fuzzed-sim ${briefly})
