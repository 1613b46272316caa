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
  'crew',
  'normal_product',
]
