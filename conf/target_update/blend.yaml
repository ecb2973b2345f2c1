kind: blend
