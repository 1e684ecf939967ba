test_sources += files('test_driver.c')
