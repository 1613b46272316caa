"""Models fitted by iteration on a loss: SGD, GLMs, robust regression and networks."""
