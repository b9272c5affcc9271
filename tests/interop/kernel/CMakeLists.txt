# Debian's kernel, under emulation, judges the commands of providers/common.

dverbs_test_program(interop-kernel SOURCES commands.c rxe.c LIBRARIES provider-common)

if(EXISTS ${DVERBS_PEERS}/linux/vmlinuz)
	add_test(NAME interop.kernel COMMAND
		${CMAKE_CURRENT_SOURCE_DIR}/boot.sh ${DVERBS_PEERS}/linux $<TARGET_FILE:interop-kernel>)
	set_tests_properties(interop.kernel PROPERTIES TIMEOUT 300 LABELS interop)
else()
	message(WARNING "${DVERBS_PEERS}/linux holds no kernel, so interop.kernel is left out")
endif()
