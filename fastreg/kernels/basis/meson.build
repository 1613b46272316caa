modules = []
