"""Weights & Biases, as a mirror of the run folders."""
