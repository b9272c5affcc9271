# Where targets land in the build tree, and how our shared libraries are linked.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# A provider also goes by the name that libibverbs looks for under each of its private ABIs.
set(DVERBS_PRIVATE_ABIS 34 57 59 64 65)

# A shared library that exports what lib<name>.map beside it lists, and nothing else.
function(dverbs_shared_library name)
	set(map ${CMAKE_CURRENT_SOURCE_DIR}/lib${name}.map)
	add_library(${name} SHARED ${ARGN})
	set_target_properties(${name} PROPERTIES SOVERSION 1 LINK_DEPENDS ${map})
	target_compile_options(${name} PRIVATE -fno-semantic-interposition)
	target_link_options(${name} PRIVATE
		LINKER:--version-script=${map} LINKER:-Bsymbolic-functions)
	target_link_libraries(${name} PUBLIC dverbs-headers PkgConfig::IBVERBS)
endfunction()

# A libibverbs plugin. It can never be unloaded, as libibverbs has no call to unregister it.
function(dverbs_provider name)
	dverbs_shared_library(${name} ${ARGN})
	# It finds libibverbs' functions by name, but needs the library loaded before it starts.
	target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--no-as-needed)
	target_link_libraries(${name} PRIVATE provider-common)
	set_property(GLOBAL APPEND PROPERTY DVERBS_PROVIDERS ${name})
	add_library(${name}-alias MODULE ${PROJECT_SOURCE_DIR}/providers/common/alias.c)
	target_link_options(${name}-alias PRIVATE LINKER:-soname,lib${name}.so LINKER:--no-as-needed)
	target_link_libraries(${name}-alias PRIVATE ${name})
	set_target_properties(${name}-alias PROPERTIES SKIP_BUILD_RPATH ON)
	file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
	foreach(abi ${DVERBS_PRIVATE_ABIS})
		file(CREATE_LINK lib${name}.so.1
			${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${name}-rdmav${abi}.so SYMBOLIC)
	endforeach()
endfunction()

# A program that only the dverbs command starts. It lives beside the providers, off the PATH.
function(dverbs_helper_program name)
	add_executable(${name} ${ARGN})
	set_target_properties(${name} PROPERTIES
		RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
	set_property(GLOBAL APPEND PROPERTY DVERBS_HELPERS ${name})
endfunction()
