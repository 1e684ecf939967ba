test_sources += files('test_clock.c', 'test_sanitizer.c')
