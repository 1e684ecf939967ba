core_sources += files('arena.c', 'builder.c', 'clone.c', 'forms.c', 'diag.c', 'ir.c', 'lane.c', 'matrix_unit.c', 'number.c', 'ops.c', 'type.c', 'verify.c', 'writer.c')
subdir('text')
