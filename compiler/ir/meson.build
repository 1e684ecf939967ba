core_sources += files('arena.c', 'builder.c', 'diag.c', 'ir.c', 'lane.c', 'number.c', 'ops.c', 'type.c', 'verify.c')
