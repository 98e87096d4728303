"""Kernels for the searches. They must be repeatable, but need not be exact."""
