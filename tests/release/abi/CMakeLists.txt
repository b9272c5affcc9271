# The checks that need more tools are run by buildlib/release_checks.sh.

if(NOT DVERBS_SANITIZE)
	dverbs_script_test(abi.exports exports.sh ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endif()
dverbs_script_test(abi.inline inline.sh ${PROJECT_SOURCE_DIR}/include $<TARGET_FILE:dverbs>)
dverbs_script_test(abi.inline.notices notices.sh $<TARGET_FILE:dverbs>)
if(DVERBS_PEERS)
	dverbs_script_test(abi.stock-65 stock.sh ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
		${DVERBS_PEERS}/rdma-core-65)
	set_tests_properties(abi.stock-65 PROPERTIES LABELS interop)
endif()

add_custom_target(abi-baseline
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/baseline.sh ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} --refresh
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/inline.sh ${PROJECT_SOURCE_DIR}/include
		$<TARGET_FILE:dverbs> --refresh
	DEPENDS dverbs dvlink VERBATIM)
