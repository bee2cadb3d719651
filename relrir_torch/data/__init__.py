"""Data sets on disk, and their folds."""
