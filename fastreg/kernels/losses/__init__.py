"""Loss functions and their derivatives."""
