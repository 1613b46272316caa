modules = ['bands']
