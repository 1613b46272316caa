"""For compiled callers only."""
