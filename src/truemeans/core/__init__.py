"""Types, limits, and what the machine offers: threads, memory and scratch files."""
