modules = ['bands', 'bends', 'penalties']
