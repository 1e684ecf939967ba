core_sources += files('convert.c', 'decode.c', 'formats.c', 'instructions.c', 'lexer.c', 'parse.c', 'run.c')
