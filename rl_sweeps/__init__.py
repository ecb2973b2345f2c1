"""Reinforcement-learning ablations: composable, fast and exactly resumable."""
