modules = ['blocks', 'metric', 'minibatch']
