modules = ['board', 'walk', 'pivoting', 'tree', 'tableau', 'look_ahead', 'criteria']
