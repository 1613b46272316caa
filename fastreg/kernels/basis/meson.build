modules = ['expansions', 'histograms', 'monomials']
