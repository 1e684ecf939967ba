plugin_sources += files('memory.c', 'numbers.c', 'reports.c', 'target.c', 'threads.c')
