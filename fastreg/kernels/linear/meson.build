modules = ['plain_fit', 'second_pass', 'in_place', 'row_gram', 'definite', 'tridiagonal', 'batches']
