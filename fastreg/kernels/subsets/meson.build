modules = ['board', 'pivoting', 'tree', 'tableau', 'row_products']
