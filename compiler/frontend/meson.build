core_sources += files(
  'target.c',
  'rules/apply.c',
  'rules/arith.c',
  'rules/blocks.c',
  'rules/cast.c',
  'rules/control.c',
  'rules/dot.c',
  'rules/memory.c',
  'rules/shape.c',
  'rules/terms.c',
)

frontend_python_sources = files(
  'walker/branches.c',
  'walker/builtins.c',
  'walker/convert.c',
  'walker/expressions.c',
  'walker/functions.c',
  'walker/loops.c',
  'walker/statements.c',
  'walker/values.c',
  'walker/walker.c',
)
