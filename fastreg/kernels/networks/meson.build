modules = ['hidden_layer']
