"""Rows on a GPU, as a fit and its callers see them."""
