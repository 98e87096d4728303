"""Algorithms. They see only a dataset, never its rows."""
