"""Torsos, cores, heads and layers, all with a leading axis of runs."""
