plugin_sources += files(
  'accesses.c', 'builder.c', 'channels.c', 'collectives.c', 'control.c', 'demand.c', 'dots.c', 'homes.c',
  'occupancy.c', 'ops.c', 'overlap.c', 'pipeline.c', 'pressure.c', 'products.c', 'roles.c', 'signals.c', 'values.c',
)
