plugin_sources += files('casts.c', 'floats.c', 'fp8.c', 'inline_asm.c', 'integers.c', 'lanes.c', 'line.c', 'words.c')
