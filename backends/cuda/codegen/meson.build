plugin_sources += files('atomics.c', 'instruction.c', 'lines.c', 'memory.c', 'numbers.c', 'reports.c', 'target.c', 'threads.c')
