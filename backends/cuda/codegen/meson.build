plugin_sources += files('atomics.c', 'instruction.c', 'lines.c', 'memory.c', 'mending.c', 'numbers.c', 'reports.c', 'target.c', 'threads.c')
