# The same seeded calls on the stock provider and on ours; see driver.h and compare.sh.

add_executable(differential-comparer comparer.c)
set_target_properties(differential-comparer PROPERTIES
	RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The major number of the system's rdma-core: libibverbs 1.14.44.0 is from release 44.
string(REGEX REPLACE "^[0-9]+\\.[0-9]+\\.([0-9]+).*" "\\1" system_release "${IBVERBS_VERSION}")

# differential_test(NAME DRIVER target SIM PROFILE SEED N CALLS N [EXEMPT RULE...]
#	[RDMA_CORE RELEASE] [LABEL soak] [TIMEOUT SECONDS] [ENV NAME=VALUE...])
# Without RDMA_CORE the stock provider is the system's. comparer.c describes the rules.
function(differential_test name)
	cmake_parse_arguments(PARSE_ARGV 1 ARG "" "DRIVER;SIM;SEED;CALLS;RDMA_CORE;LABEL;TIMEOUT"
		"EXEMPT;ENV")
	set(release ${system_release})
	set(options "")
	foreach(option RDMA_CORE LABEL TIMEOUT ENV)
		if(DEFINED ARG_${option})
			list(APPEND options ${option} ${ARG_${option}})
		endif()
	endforeach()
	if(ARG_RDMA_CORE)
		set(release ${ARG_RDMA_CORE})
	endif()
	dverbs_add_test(differential.${name} PROVIDER stock ${options}
		COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare.sh $<TARGET_FILE:differential-comparer>
		$<TARGET_FILE:${ARG_DRIVER}> ${ARG_SIM} ${release} ${ARG_SEED} ${ARG_CALLS} ${ARG_EXEMPT})
endfunction()

include(efa.cmake)
include(mlx5.cmake)
