target_sources(dverbs-command PRIVATE cqe_dump.c explain.c log_line.c pattern.c status_texts.c)
