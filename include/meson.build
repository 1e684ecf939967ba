# The header and the pkg-config file go wherever the library goes. Their paths are relative, since a wheel has no prefix.
if get_option('python')
  library_dir = core_install['install_dir']
  header_dir = library_dir / 'include'
  to_header = '../include'
else
  library_dir = get_option('prefix') / get_option('libdir')
  header_dir = get_option('prefix') / get_option('includedir')
  to_header = import('fs').relative_to(header_dir, library_dir / 'pkgconfig')
endif
install_data('tilery.h', install_dir: header_dir)
configure_file(input: 'tilery.pc.in', output: 'tilery.pc', install_dir: library_dir / 'pkgconfig',
  configuration: {'version': meson.project_version(), 'includedir': to_header})
