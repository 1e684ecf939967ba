plugin_sources += files(
  'launch.c', 'load.c',
  'amd/lanes.c', 'amd/math.c', 'amd/matrix.c', 'amd/print.c', 'amd/vendor.c',
  'machine/atomics.c', 'machine/barriers.c', 'machine/cluster.c', 'machine/counters.c', 'machine/memory.c',
  'machine/plain.c', 'machine/print.c', 'machine/races.c', 'machine/report.c', 'machine/schedule.c', 'machine/warp.c',
  'nvidia/accesses.c', 'nvidia/assembly.c', 'nvidia/collectives.c', 'nvidia/copies.c', 'nvidia/matrix.c',
  'nvidia/mbarrier.c', 'nvidia/registers.c', 'nvidia/statement.c', 'nvidia/tensor_map.c', 'nvidia/vendor.c',
  'translate/accesses.c', 'translate/arithmetic.c', 'translate/builder.c', 'translate/calls.c', 'translate/facts.c',
  'translate/flow.c', 'translate/operations.c', 'translate/registers.c', 'translate/values.c',
)
