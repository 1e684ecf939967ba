core_sources += files('driver.c', 'kernel.c', 'tensor_map.c')
