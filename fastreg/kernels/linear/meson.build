modules = [
  'plain_fit', 'few_rows', 'positions', 'second_pass', 'in_place', 'row_gram', 'definite',
  'tridiagonal', 'batches',
]
