# Debian's kernel, under emulation, judges the commands of providers/common.

dverbs_test_program(interop-kernel SOURCES commands.c rxe.c LIBRARIES provider-common)

if(EXISTS ${DVERBS_PEERS}/linux/vmlinuz)
	set(boot ${CMAKE_CURRENT_SOURCE_DIR}/boot.sh)
	add_test(NAME interop.kernel COMMAND ${boot} ${DVERBS_PEERS}/linux
		$<TARGET_FILE:interop-kernel> $<TARGET_FILE:interop-kernel>)

	# What userfaultfd and fork() do to pinned pages has changed since Linux 5.10.
	set(run "$<TARGET_FILE:dverbs-command> run --sim efa:max_mr=16 --strict --")
	set(cache "LINK_MODE=nic LINK_MUST_CACHE=1 CK_RUN_CASE=pages $<TARGET_FILE:link-cache>")
	add_test(NAME interop.kernel.oldest COMMAND ${boot} ${DVERBS_PEERS}/linux/oldest
		"uname -r | grep ^5.10 && ${run} env ${cache}" $<TARGET_FILE:dverbs-command>
		$<TARGET_FILE:link-cache> ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
	set_tests_properties(interop.kernel interop.kernel.oldest PROPERTIES TIMEOUT 300 LABELS interop)
else()
	message(WARNING "${DVERBS_PEERS}/linux holds no kernel, so interop.kernel is left out")
endif()
