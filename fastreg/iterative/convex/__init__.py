"""What GLMs, Huber and quantile regression share: rows, coordinates and Newton's method."""
