"""Torch plumbing: devices, streams, flat weights, optimisers, capture and CPU kernels."""
