add_executable(example-kv-cache kv_cache.c)
target_link_libraries(example-kv-cache PRIVATE dvlink)
