kind: max
