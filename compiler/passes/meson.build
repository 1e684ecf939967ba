core_sources += files('cse.c', 'dce.c', 'fold.c', 'inline.c', 'licm.c', 'optimize.c', 'rewrite.c')
