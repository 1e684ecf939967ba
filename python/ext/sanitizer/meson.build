ext_sources += files('check.c', 'init.c')
