get_target_property(direct_sources dverbs SOURCES)
# The data path and attaching, without what talks to a real device.
list(FILTER direct_sources INCLUDE REGEX
	"(attach|cq|poll|poll_loops|qp_table|stage|address|setup|send)\\.c$")
list(TRANSFORM direct_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/direct/)
dverbs_fuzzer(direct-poll SOURCES direct_poll.c ${direct_sources}
	LIBRARIES dverbs-common PkgConfig::IBVERBS)
target_include_directories(fuzz-direct-poll PRIVATE ${PROJECT_SOURCE_DIR}/lib)
