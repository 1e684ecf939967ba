test_sources = files(
  'test_libdevice.c',
  'test_number.c',
  'test_ptx.c',
)

test('core', executable('core_tests', test_sources, include_directories: root, link_with: core,
  dependencies: [dependency('criterion'), core_deps]), timeout: 600, verbose: true)
