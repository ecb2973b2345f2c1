# Fields: docs/clusters.md. Set them as hydra.launcher.partition=gpu, or here.
kind: slurm
