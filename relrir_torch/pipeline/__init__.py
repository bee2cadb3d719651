"""Whole jobs, callable from plain Python."""
