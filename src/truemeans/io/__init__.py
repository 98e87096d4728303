"""The caller's arrays, and files."""
