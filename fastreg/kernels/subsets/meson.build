modules = ['board', 'walk', 'pivoting', 'tree', 'tableau']
