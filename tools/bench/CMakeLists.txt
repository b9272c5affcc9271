target_sources(dverbs-command PRIVATE bench.c job.c table.c)
