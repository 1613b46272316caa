modules = [
  'objective',
  'differences',
  'sweeps',
  'line_search',
  'directions',
  'newton',
  'gauge',
  'driver',
]
