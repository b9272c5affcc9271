# The man pages are made from the public headers' comments and from the command's help.

find_program(DVERBS_DOXYGEN doxygen)
find_program(DVERBS_HELP2MAN help2man)
if(NOT DVERBS_DOXYGEN OR NOT DVERBS_HELP2MAN)
	message(STATUS "Doxygen or help2man is not installed, so the man pages are left out")
	return()
endif()

set(script ${CMAKE_CURRENT_SOURCE_DIR}/generate.sh)
set(headers ${PROJECT_SOURCE_DIR}/include/dverbs)

# Fills the folder KIND with what generate.sh makes of SOURCE. The further arguments are its files.
function(dverbs_man_pages kind source)
	set(folder ${CMAKE_CURRENT_BINARY_DIR}/${kind})
	add_custom_command(OUTPUT ${kind}.stamp
		COMMAND ${script} ${kind} ${folder} ${PROJECT_VERSION} ${source}
		COMMAND ${CMAKE_COMMAND} -E touch ${kind}.stamp
		DEPENDS generate.sh kernel-doc.sed Doxyfile ${ARGN} VERBATIM)
	add_custom_target(dverbs-man-${kind} ALL DEPENDS ${kind}.stamp)
	install(DIRECTORY ${folder}/ TYPE MAN)
endfunction()

file(GLOB public_headers ${headers}/*.*)
dverbs_man_pages(calls ${headers} ${public_headers})
if(DVERBS_TOOLS AND NOT CMAKE_CROSSCOMPILING)
	dverbs_man_pages(commands $<TARGET_FILE:dverbs-command> dverbs-command)
	add_dependencies(dverbs-man-commands dverbs-command)
endif()
