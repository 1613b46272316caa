"""What every iterative solver says when it stops short."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it met its tolerance."""
