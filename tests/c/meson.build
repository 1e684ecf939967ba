test_sources = files(
  'test_api.c',
  'test_index.c',
  'test_interp.c',
  'test_merge.c',
  'test_kernels.c',
  'test_libdevice.c',
  'test_number.c',
  'test_prepare.c',
  'test_ptx.c',
  'test_rules.c',
  'test_passes.c',
  'test_text.c',
)
subdir('bounds')
subdir('checkers')
subdir('cuda')
subdir('gpu')
subdir('sim')

test('core', executable('core_tests', test_sources, include_directories: root, link_with: core,
  c_args: '-DTLY_TESTS_DIR="@0@"'.format(meson.project_source_root() / 'tests'),
  dependencies: [dependency('criterion'), core_deps]), timeout: 600, verbose: true)

# The scripts of tests/cross compile this. It is here so that the linter knows its flags.
executable('launch', '../cross/launch.c', include_directories: root, link_with: core, build_by_default: false)
