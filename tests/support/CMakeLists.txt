# A program with a main() of its own leaves this one in the archive.
add_library(test-support STATIC fixture.c main.c rig.c)
target_include_directories(test-support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-support PUBLIC
	verbs-setup PkgConfig::CHECK Threads::Threads ${CMAKE_DL_LIBS})

dverbs_test_program(test-support-itself SOURCES emptiness.c)
foreach(nic efa mlx5)
	dverbs_add_test(support.emptiness.${nic} SIM ${nic} COMMAND test-support-itself)
endforeach()
