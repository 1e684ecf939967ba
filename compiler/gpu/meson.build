subdir('boxes')
subdir('lanes')
subdir('lower')
subdir('mlir')
subdir('plan')

layout_sources = files('layout.c', 'swizzle.c')
plugin_sources += layout_sources + files(
  'allocate.c', 'barriers.c', 'cluster.c', 'gpu.c', 'prefetch.c', 'print.c', 'prune.c', 'queries.c', 'tune.c',
)
