"""The mergeable summary of rows, and the normal equations that it stands for."""
