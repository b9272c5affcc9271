add_executable(example-kv-cache kv_cache.c)
target_link_libraries(example-kv-cache PRIVATE dvlink)

add_executable(example-direct-write direct_write.c)
target_link_libraries(example-direct-write PRIVATE dverbs)

add_executable(example-all-to-all all_to_all.c)
target_link_libraries(example-all-to-all PRIVATE dverbs Threads::Threads)
