subdir('checkers')
subdir('libdevice')
subdir('ptx')
subdir('trace')

core_sources += files(
  'chains/compile.c', 'chains/fuse.c', 'chains/padding.c', 'chains/row.c', 'chains/run.c', 'chains/windows.c',
  'pieces/access.c', 'pieces/arithmetic.c', 'pieces/find.c',
  'access.c', 'atomic.c', 'buffers.c', 'dense.c', 'descriptor.c', 'dot.c', 'dot_scaled.c', 'execute.c', 'foreign.c',
  'interp.c', 'lanewise.c', 'liveness.c', 'memory.c', 'merge.c', 'observer.c', 'plan.c', 'pool.c', 'processor.c', 'region.c',
  'report.c', 'scalar.c', 'schedule.c', 'select.c', 'shadow.c', 'shape.c', 'stack.c', 'symbolic.c', 'threads.c', 'uses.c',
)
isa_sources += files(
  'isa/arithmetic.c', 'isa/cast.c', 'isa/dot.c', 'isa/indexed.c', 'isa/math.c', 'isa/move.c', 'isa/reduce.c',
  'isa/scan.c', 'isa/stages.c', 'isa/table.c', 'isa/widen.c',
)
