core_sources += files('platform.c')
