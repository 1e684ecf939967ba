core_sources += files('interpreted.c', 'kernel.c', 'plugin.c', 'tensor_map.c')
core_deps += dependency('dl')
