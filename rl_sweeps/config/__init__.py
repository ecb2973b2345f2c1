"""Typed settings, and their composition from Hydra groups. Nothing here imports torch."""
