test_sources += files('test_matrix_unit.c')
if has_gpu
  test('simulator', executable('simulator_tests', 'test_amd.c', 'test_hopper.c', 'test_llvm.c', 'test_reports.c',
    include_directories: root, link_with: [core, plugin], dependencies: [dependency('criterion'), core_deps]),
    timeout: 600, verbose: true)
endif
