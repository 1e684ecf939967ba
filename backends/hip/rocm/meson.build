plugin_sources += files('linker.c', 'search.c')
