# Building and registering tests.

# Runs its arguments in a network namespace that holds only lo.
set(DVERBS_OFFLINE ${CMAKE_CURRENT_LIST_DIR}/offline.sh)
# The same, and checks which provider served.
set(DVERBS_ISOLATED ${CMAKE_CURRENT_LIST_DIR}/isolated.sh)
# The same for a tool that is first started as a server, then with 127.0.0.1 as its client.
set(DVERBS_PAIR ${DVERBS_ISOLATED} ${CMAKE_CURRENT_LIST_DIR}/pair.sh)

# Tests that repeat a suite on another profile, and the slow ones of the tools. They get the label
# "profiles", which keeps ./build.sh test short; CI runs them next.
string(JOIN | DVERBS_PROFILE_TESTS "old_kernel" "legacy" "roce$" "stock$" "^link-.*(rails|linked|ranks)$"
	"^link-.*(without-rdma|-faults|efa0|memlock)$" "^gpu.*(p5|strict)$" "^libfabric.mlx5" "^hosts.check"
	"^clients.*(stock|_DC)" "^direct-.*(only|address)" "our_provider" "^sim.cm.loss" "^tools.bench")

# A Check program. One of its sources defines test_suite().
function(dverbs_test_program name)
	cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
	add_executable(${name} ${ARG_SOURCES})
	target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} test-support)
	set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
	add_dependencies(${name} dverbs-command)
endfunction()

# dverbs_add_test(NAME COMMAND target-or-program ARGUMENT...
#	[SIM PROFILE] [PROVIDER dverbs|stock] [STRICT] [SEED N] [FAULT SPEC]
#	[RDMA_CORE RELEASE] [LABEL soak] [TIMEOUT SECONDS] [ENV NAME=VALUE...])
#
# Runs the command under `dverbs run`. With RDMA_CORE, libibverbs, the stock providers and the
# tools come from that conda-forge release: an interop test, left out without DVERBS_PEERS.
function(dverbs_add_test name)
	cmake_parse_arguments(PARSE_ARGV 1 ARG "STRICT"
		"SIM;PROVIDER;SEED;FAULT;RDMA_CORE;LABEL;TIMEOUT" "COMMAND;ENV")
	if(ARG_RDMA_CORE AND NOT DVERBS_PEERS)
		return()
	elseif(ARG_RDMA_CORE)
		set(peer ${DVERBS_PEERS}/rdma-core-${ARG_RDMA_CORE})
		list(PREPEND ARG_ENV LD_LIBRARY_PATH=${peer}/lib "PATH=${peer}/bin:$ENV{PATH}")
		if(NOT ARG_LABEL)
			set(ARG_LABEL interop)
		endif()
	elseif(ARG_PROVIDER STREQUAL "stock")
		# Ahead of the program's RUNPATH, which may lead to our providers.
		list(PREPEND ARG_ENV LD_LIBRARY_PATH=${IBVERBS_LIBDIR})
	endif()

	if(NOT ARG_LABEL AND name MATCHES "${DVERBS_PROFILE_TESTS}")
		set(ARG_LABEL profiles)
	endif()

	set(options "")
	foreach(option SIM PROVIDER SEED FAULT)
		if(DEFINED ARG_${option})
			string(TOLOWER --${option} flag)
			list(APPEND options ${flag} ${ARG_${option}})
		endif()
	endforeach()
	if(ARG_STRICT)
		list(APPEND options --strict)
	endif()
	list(POP_FRONT ARG_COMMAND program)
	if(TARGET ${program})
		set(program $<TARGET_FILE:${program}>)
	endif()
	if(NOT ARG_TIMEOUT)
		set(ARG_TIMEOUT 120)
	endif()
	list(PREPEND ARG_ENV DVERBS=$<TARGET_FILE:dverbs-command>)

	add_test(NAME ${name} COMMAND dverbs-command run ${options} -- ${program} ${ARG_COMMAND})
	set_tests_properties(${name} PROPERTIES
		TIMEOUT ${ARG_TIMEOUT} LABELS "${ARG_LABEL}" ENVIRONMENT "${ARG_ENV}")
endfunction()

# A script of the current folder, with its arguments. See script.sh.
function(dverbs_script_test name script)
	add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
	set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()
