modules = [
  'plain_fit', 'few_rows', 'second_pass', 'in_place', 'row_gram', 'definite', 'tridiagonal',
  'batches',
]
