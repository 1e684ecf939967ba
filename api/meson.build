core_sources += files('arguments.c', 'backends.c', 'diagnostic.c', 'executable.c', 'installation.c', 'ir.c')
configure_file(output: 'version.h', configuration: {'TLY_VERSION': '"@0@"'.format(meson.project_version())})
