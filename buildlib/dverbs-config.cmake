# find_package(dverbs) defines dverbs::dverbs, the direct API, and dverbs::dvlink.

include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)
pkg_check_modules(IBVERBS QUIET IMPORTED_TARGET libibverbs)
if(NOT IBVERBS_FOUND)
	set(dverbs_FOUND FALSE)
	set(dverbs_NOT_FOUND_MESSAGE "dverbs needs libibverbs, which pkg-config does not find")
	return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/dverbs-targets.cmake)
