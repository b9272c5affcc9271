# The checks that need root or more tools are run by buildlib/release_checks.sh.

# An instrumented library cannot be linked into an ordinary program.
if(DVERBS_INSTALL AND NOT DVERBS_SANITIZE)
	dverbs_script_test(install.moved moved.sh ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
endif()
if(DVERBS_INSTALL)
	dverbs_script_test(install.switch switch.sh ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
endif()
dverbs_script_test(install.completion completion.sh $<TARGET_FILE:dverbs-command>)
