target_sources(dverbs-command PRIVATE perf.c rank.c socket.c)
