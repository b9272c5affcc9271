cmake_minimum_required(VERSION 3.18)
project(dverbs VERSION 0.1.0 LANGUAGES C
	DESCRIPTION "User-space driver for AWS EFA and NVIDIA mlx5 NICs")

option(DVERBS_WERROR "Treat compiler warnings as errors" OFF)
set(DVERBS_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(DVERBS_PEERS "" CACHE PATH "Folder of conda-forge peers; turns the interop tests on")

if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(buildlib/compiler.cmake)
include(buildlib/targets.cmake)
include(buildlib/peers.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(CHECK IMPORTED_TARGET check)

add_library(dverbs-headers INTERFACE)
target_include_directories(dverbs-headers INTERFACE include ${IBVERBS_INCLUDE_DIRS})
add_library(dverbs-uapi INTERFACE)
target_include_directories(dverbs-uapi INTERFACE kernel-headers)

add_subdirectory(providers)
add_subdirectory(lib)
add_subdirectory(sim)
add_subdirectory(tools)
add_subdirectory(bench)
add_subdirectory(examples)

if(CHECK_FOUND)
	enable_testing()
	add_subdirectory(tests)
else()
	message(STATUS "The Check library is not installed, so the tests are left out")
endif()
