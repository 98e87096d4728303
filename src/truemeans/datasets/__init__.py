"""Who runs a sweep."""
