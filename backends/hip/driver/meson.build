core_sources += files('driver.c', 'kernel.c')
