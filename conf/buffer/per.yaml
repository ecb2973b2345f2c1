kind: per
