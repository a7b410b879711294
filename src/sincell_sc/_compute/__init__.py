"""How work is run: the resampling runner, dask, BLAS threads, the numba decorator and vectors."""
