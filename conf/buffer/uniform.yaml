kind: uniform
