"""Rule 3: exact sums, and means that are rounded once."""
