"""Torch plumbing: devices, random streams, flat parameters, optimisers and graph capture."""
