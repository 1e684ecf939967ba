plugin_sources += files('affine.c', 'choose.c', 'producer.c', 'recipes.c', 'wraps.c')
