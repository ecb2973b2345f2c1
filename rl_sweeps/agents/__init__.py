"""The neural learners, and their losses as pure functions."""
