modules = ['loss_pass', 'interior_point', 'curvature', 'scaling']
