# A program with a main() of its own leaves this one in the archive.
add_library(test-support STATIC fixture.c main.c)
target_include_directories(test-support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-support PUBLIC
	dverbs-common PkgConfig::CHECK PkgConfig::IBVERBS Threads::Threads ${CMAKE_DL_LIBS})
