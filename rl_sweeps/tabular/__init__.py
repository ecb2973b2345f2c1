"""Planning and tabular learning in numpy and numba. Nothing here imports torch."""
