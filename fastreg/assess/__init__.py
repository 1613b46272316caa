"""How well any estimator predicts new rows, and why."""
