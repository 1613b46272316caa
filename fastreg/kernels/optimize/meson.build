modules = [
  'objective',
  'differences',
  'sweeps',
  'line_search',
  'directions',
  'newton',
  'gauge',
  'driver',
  'model_residuals',
  'marquardt',
  'normal_product',
]
