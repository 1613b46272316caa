"""The loops, updates and line searches of the optimisers."""
