"""Benchmarks of numfuse against NumPy, Numba and JAX."""
