modules = ['loss_pass', 'interior_point']
