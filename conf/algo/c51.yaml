kind: c51
