ext_sources = files(
  'ext/arguments.c',
  'ext/arrays.c',
  'ext/driver.c',
  'ext/driver_launch.c',
  'ext/errors.c',
  'ext/host.c',
  'ext/init.c',
  'ext/kernel.c',
  'ext/launcher.c',
  'ext/module.c',
  'ext/plugin.c',
  'ext/settings.c',
  'ext/shared.c',
)
subdir('ext/cases')
subdir('ext/debugger')
subdir('ext/sanitizer')
subdir('ext/trace')
subdir('ext/verify')

# A launch is many short calls between these files.
whole_program = cc.get_supported_arguments('-flto=auto')
python.extension_module('_core', ext_sources + frontend_python_sources, include_directories: root, link_with: core,
  dependencies: dependency('dl'),
  c_args: ['-DTLY_VERSION="@0@"'.format(meson.project_version()), cc.get_supported_arguments('-fno-plt'), whole_program],
  link_args: whole_program,
  limited_api: '3.11', subdir: 'tilery', install: true, install_rpath: '$ORIGIN')

install_subdir('tilery', install_dir: python.get_install_dir())
