plugin_sources += files(
  'accesses.c', 'builder.c', 'channels.c', 'collectives.c', 'control.c', 'demand.c', 'dots.c', 'homes.c', 'ops.c',
  'overlap.c', 'pipeline.c', 'products.c', 'roles.c', 'values.c',
)
