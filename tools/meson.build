op_reference = executable('op_reference', 'op_reference.c', include_directories: root, link_with: core)
test('docs/ops.md is current', op_reference, args: files('../docs/ops.md'))
