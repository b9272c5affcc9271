# The man pages are made from the public headers' comments and from the command's help.

set(script ${CMAKE_CURRENT_SOURCE_DIR}/generate.sh)
set(headers ${PROJECT_SOURCE_DIR}/include/dverbs)

# Fills the folder KIND with what generate.sh makes of the further arguments.
function(dverbs_man_pages kind)
	set(folder ${CMAKE_CURRENT_BINARY_DIR}/${kind})
	add_custom_command(OUTPUT ${kind}.stamp
		COMMAND ${script} ${kind} ${folder} ${PROJECT_VERSION} ${ARGN}
		COMMAND ${CMAKE_COMMAND} -E touch ${kind}.stamp
		DEPENDS generate.sh roff.awk ${kind}.awk ${ARGN} VERBATIM)
	add_custom_target(dverbs-man-${kind} ALL DEPENDS ${kind}.stamp)
	install(DIRECTORY ${folder}/ TYPE MAN)
endfunction()

dverbs_man_pages(calls ${headers}/direct.h ${headers}/direct_types.h ${headers}/link.h)
if(DVERBS_TOOLS AND NOT CMAKE_CROSSCOMPILING)
	dverbs_man_pages(commands $<TARGET_FILE:dverbs-command>)
	add_dependencies(dverbs-man-commands dverbs-command)
endif()
