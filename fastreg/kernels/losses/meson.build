modules = ['pointwise']
