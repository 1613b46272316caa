modules = ['local_window', 'local_sweep']
