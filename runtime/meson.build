core_sources += files('interpreted.c', 'kernel.c', 'plugin.c')
core_deps += dependency('dl')
