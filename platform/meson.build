core_sources += files('platform.c')
core_deps += dependency('dl', required: host_machine.system() != 'windows')
