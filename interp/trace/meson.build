core_sources += files('chart.c', 'heap.c', 'pace.c', 'recorder.c', 'sites.c', 'tiles.c')
