modules = ['held_out', 'leave_one_out', 'resampling']
