test_sources += files('test_arithmetic.c', 'test_products.c')
