modules = ['columns', 'active_factor', 'elastic_net', 'screening']
