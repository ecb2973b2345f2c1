# The same launcher as slurm, under the name that files written for Hydra's submitit plugin use.
kind: slurm
