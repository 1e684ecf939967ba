core_sources += files('print.c', 'read.c', 'read_attrs.c', 'read_ops.c', 'read_regions.c', 'read_types.c', 'scan.c',
                      'structure.c', 'syntax.c', 'table.c')
