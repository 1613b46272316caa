modules = ['hidden_layer', 'ridge_functions']
