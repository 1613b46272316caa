modules = ['objective', 'differences', 'line_search', 'directions', 'newton', 'gauge', 'driver']
