"""Searches for the few columns that fit best. `selection.subsets` holds the public function."""
