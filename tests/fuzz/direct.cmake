get_target_property(direct_sources dverbs SOURCES)
list(REMOVE_ITEM direct_sources limits.c peer.c provider.c queues.c)
list(TRANSFORM direct_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/direct/)
dverbs_fuzzer(direct-poll SOURCES direct_poll.c ${direct_sources}
	LIBRARIES dverbs-common PkgConfig::IBVERBS)
target_include_directories(fuzz-direct-poll PRIVATE ${PROJECT_SOURCE_DIR}/lib)
