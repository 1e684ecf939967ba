ext_sources += files('coroutine.c', 'init.c', 'marks.c', 'run.c')
