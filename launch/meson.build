core_sources += files('tensor_map.c')
