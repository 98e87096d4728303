"""Where the rows are: in this process, on a Dask cluster, or on a GPU."""
