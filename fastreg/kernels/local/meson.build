modules = ['local_window', 'local_sweep', 'local_tree']
