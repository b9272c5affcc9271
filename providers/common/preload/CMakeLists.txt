# The stand-ins that `dverbs run` preloads. See stand_in.c.

get_property(providers GLOBAL PROPERTY DVERBS_PROVIDERS)
foreach(name ${providers})
	set(exports ${CMAKE_CURRENT_BINARY_DIR}/${name}_exports)
	add_custom_command(OUTPUT ${exports}.c ${exports}.map
		COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh ${CMAKE_NM} $<TARGET_FILE:${name}> ${exports}
		DEPENDS ${name} ${name}-alias exports.sh)
	add_library(${name}-stand-in SHARED stand_in.c ${exports}.c)
	set_target_properties(${name}-stand-in PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.1
		LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/preload)
	target_include_directories(${name}-stand-in PRIVATE ${PROJECT_SOURCE_DIR})
	target_compile_definitions(${name}-stand-in PRIVATE NIC_NAME="${name}")
	# Its tail calls must be jumps in every kind of build.
	target_compile_options(${name}-stand-in PRIVATE -O2 -foptimize-sibling-calls -fno-sanitize=all)
	target_link_options(${name}-stand-in PRIVATE
		-fno-sanitize=all LINKER:--version-script=${exports}.map)
	target_link_libraries(${name}-stand-in PRIVATE ${CMAKE_DL_LIBS})
endforeach()
