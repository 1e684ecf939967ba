plugin_sources += files(
  'channels.c', 'combine.c', 'control.c', 'exchange.c', 'global.c', 'lanes.c', 'multiply.c', 'report.c', 'shared.c', 'steps.c',
  'threads.c', 'words.c',
)
