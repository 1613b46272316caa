modules = ['board', 'pivoting', 'tree', 'tableau']
