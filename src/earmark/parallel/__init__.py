"""Map a function over files, in local processes or on a Dask cluster."""
