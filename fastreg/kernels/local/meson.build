modules = ['local_points', 'local_rows', 'local_sweep', 'local_tree', 'local_window']
