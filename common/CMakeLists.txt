# Linked into each provider and library, which so have an error text of their own.
add_library(dverbs-common STATIC error.c port.c qp_states.c setting.c sysfs.c verb_error.c)
target_include_directories(dverbs-common PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(dverbs-common PRIVATE -fvisibility=hidden)
target_link_libraries(dverbs-common PUBLIC dverbs-headers ${CMAKE_DL_LIBS})
