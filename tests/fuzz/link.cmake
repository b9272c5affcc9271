get_target_property(link_sources dvlink-objects SOURCES)
list(TRANSFORM link_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/link/)
dverbs_fuzzer(link-packets LIBRARIES dverbs dverbs-common
	BRIEFLY -runs=3000 -len_control=0 -max_len=1000
	SOURCES link_packets.c ${link_sources} ${PROJECT_SOURCE_DIR}/lib/link/memory/monitor.c)
target_include_directories(fuzz-link-packets PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_options(fuzz-link-packets PRIVATE
	LINKER:--wrap=readlink,--wrap=process_vm_readv,--wrap=process_vm_writev)
