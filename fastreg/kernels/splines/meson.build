modules = ['bands', 'penalties']
