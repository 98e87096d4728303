"""Rows on the workers of a Dask cluster. Only centres and totals travel."""
