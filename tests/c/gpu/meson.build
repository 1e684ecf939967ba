test_sources += layout_sources + files('test_layouts.c')
