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

file(GLOB registrations CONFIGURE_DEPENDS *.cmake)
foreach(registration IN LISTS registrations)
	include(${registration})
endforeach()
