ext_sources += files('init.c', 'rehearsal.c')
