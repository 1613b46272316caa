"""Linear models fitted by squared loss, and their inference."""
