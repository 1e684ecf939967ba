ext_sources = files(
  'ext/errors.c',
  'ext/init.c',
  'ext/module.c',
)

python.extension_module('_core', ext_sources + frontend_python_sources, include_directories: root, link_with: core,
  limited_api: '3.11', subdir: 'tilery', install: true, install_rpath: '$ORIGIN')

install_subdir('tilery', install_dir: python.get_install_dir())
