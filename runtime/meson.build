core_sources += files('copies.c', 'driver.c', 'interpreted.c', 'kernel.c', 'plugin.c')
