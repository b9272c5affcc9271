target_sources(dverbs-command PRIVATE devices.c enable.c files.c host.c info.c)
