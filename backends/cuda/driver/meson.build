core_sources += files('copies.c', 'driver.c', 'kernel.c', 'tensor_map.c')
