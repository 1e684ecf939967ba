core_sources += files('bessel.c', 'libdevice.c', 'rounding.c', 'special.c')
isa_sources += files('kernels.c')
