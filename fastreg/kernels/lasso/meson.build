modules = [
  'columns',
  'sparse_columns',
  'screening',
  'iterate',
  'descent',
  'active_factor',
  'active_set',
  'elastic_net',
  'extended',
  'small_net',
]
