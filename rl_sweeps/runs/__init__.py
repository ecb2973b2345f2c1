"""One pack of runs: the loop, its folder and its checkpoints."""
