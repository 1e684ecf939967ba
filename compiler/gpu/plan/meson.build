plugin_sources += files(
  'accesses.c', 'builder.c', 'collectives.c', 'control.c', 'demand.c', 'dots.c', 'homes.c', 'ops.c', 'pipeline.c',
  'products.c', 'values.c',
)
