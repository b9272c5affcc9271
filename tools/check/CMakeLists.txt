target_sources(dverbs-command PRIVATE check.c)

dverbs_helper_program(check-worker direct_api.c dvlink.c side.c trials.c verbs_api.c)
target_link_libraries(check-worker PRIVATE verbs-setup dverbs dvlink)
add_dependencies(dverbs-command check-worker)
