ext_sources += files('init.c')
