modules = ['leave_one_out', 'resampling']
