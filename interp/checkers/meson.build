core_sources += files(
  'arithmetic.c', 'associativity.c', 'bounds.c', 'causes.c', 'clock.c', 'combine.c', 'deadlock.c', 'findings.c',
  'hints.c', 'history.c', 'map.c', 'non_finite.c', 'ordering.c', 'races.c', 'sanitizer.c', 'spread.c', 'survey.c',
  'uses.c', 'view.c',
)
