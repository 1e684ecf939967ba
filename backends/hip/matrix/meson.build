plugin_sources += files('matrix.c')
