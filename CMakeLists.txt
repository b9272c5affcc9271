cmake_minimum_required(VERSION 3.18)
project(dverbs VERSION 0.2.0 LANGUAGES C
	DESCRIPTION "User-space driver for AWS EFA and NVIDIA mlx5 NICs")

# As part of another project, only libdverbs and libdvlink are built unless more is asked for.
string(COMPARE EQUAL ${PROJECT_SOURCE_DIR} ${CMAKE_SOURCE_DIR} top_level)
option(DVERBS_TOOLS "Build the providers, the simulator and the dverbs command" ${top_level})
option(DVERBS_TESTS "With the tools, build the examples and the tests" ${top_level})
option(DVERBS_INSTALL "Generate the rules and files for installing" ${top_level})
option(DVERBS_RELOCATABLE "Let an installation be moved; distro packages turn this off" ON)
option(DVERBS_WERROR "Treat compiler warnings as errors" OFF)
set(DVERBS_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(DVERBS_PEERS "" CACHE PATH "Folder of conda-forge peers; turns the interop tests on")

if(top_level AND NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(buildlib/compiler.cmake)
include(buildlib/targets.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)

# Other projects see include/dverbs alone: our include/infiniband would shadow the distro's.
include_directories(include)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/dverbs ${PROJECT_BINARY_DIR}/include/dverbs SYMBOLIC)
add_library(dverbs-headers INTERFACE)
target_include_directories(dverbs-headers INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_include_directories(dverbs-headers SYSTEM INTERFACE
	"$<BUILD_INTERFACE:${IBVERBS_INCLUDE_DIRS}>")
add_library(dverbs-uapi INTERFACE)
target_include_directories(dverbs-uapi INTERFACE kernel-headers)

add_subdirectory(common)
add_subdirectory(lib)
add_library(dverbs::dverbs ALIAS dverbs)
add_library(dverbs::dvlink ALIAS dvlink)

if(DVERBS_TOOLS)
	pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
	include(buildlib/peers.cmake)
	add_subdirectory(providers)
	add_subdirectory(sim)
	add_subdirectory(tools)
	add_subdirectory(bench)
endif()

if(DVERBS_INSTALL)
	add_subdirectory(man)
	include(buildlib/install.cmake)
endif()

if(DVERBS_TOOLS AND DVERBS_TESTS)
	add_subdirectory(examples)
	pkg_check_modules(CHECK IMPORTED_TARGET check)
	if(CHECK_FOUND)
		enable_testing()
		add_subdirectory(tests)
	else()
		message(STATUS "The Check library is not installed, so the tests are left out")
	endif()
endif()
