modules = ['blocks', 'metric', 'minibatch', 'passes']
