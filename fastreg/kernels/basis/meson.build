modules = ['expansions', 'histograms']
