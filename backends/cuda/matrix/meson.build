plugin_sources += files('assembly.c', 'copies.c', 'mma.c', 'tma.c', 'wgmma.c')
