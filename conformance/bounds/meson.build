core_sources += files(
  'access.c', 'assembly.c', 'bound.c', 'bounds.c', 'compare.c', 'control.c', 'descriptors.c', 'dot.c', 'functions.c',
  'instrument.c', 'integers.c', 'lanewise.c', 'products.c', 'reals.c', 'regions.c', 'ledger.c', 'shapes.c', 'sheets.c',
  'python_ops.c', 'steps.c', 'trace.c',
)
