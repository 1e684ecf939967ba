plugin_sources += files(
  'accesses.c',
  'arithmetic.c',
  'control.c',
  'effects.c',
  'emitter.c',
  'guard.c',
  'indices.c',
  'libraries.c',
  'locations.c',
  'types.c',
  'unit.c',
)
