"""Rule 1 applied to every pair, with no filter."""
