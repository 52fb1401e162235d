"""Just-in-time compilation of numeric kernels with Numba."""
