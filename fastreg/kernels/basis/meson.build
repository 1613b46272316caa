modules = [
  'b_splines', 'chebyshev', 'clusters', 'direct', 'expansions', 'histograms', 'monomials',
  'nested', 'quantiles',
]
