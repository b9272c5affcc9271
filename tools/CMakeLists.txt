add_library(verbs-setup STATIC common/verbs_setup.c)
target_include_directories(verbs-setup PUBLIC common)
target_link_libraries(verbs-setup PUBLIC dverbs-common PkgConfig::IBVERBS)

add_executable(dverbs-command main.c subprocess.c text.c)
target_include_directories(dverbs-command PRIVATE .)
target_link_libraries(dverbs-command PRIVATE
	verbs-setup dverbs-common dverbs dvlink PkgConfig::JANSSON m)
set_target_properties(dverbs-command PROPERTIES OUTPUT_NAME dverbs)

add_subdirectory(bench)
add_subdirectory(check)
add_subdirectory(explain)
add_subdirectory(host)
add_subdirectory(perf)
add_subdirectory(run)
