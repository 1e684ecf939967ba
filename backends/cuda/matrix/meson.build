plugin_sources += files('assembly.c', 'copies.c', 'mma.c', 'wgmma.c')
