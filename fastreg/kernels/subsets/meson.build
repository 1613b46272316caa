modules = ['board', 'walk', 'pivoting', 'tree', 'tableau', 'row_products']
