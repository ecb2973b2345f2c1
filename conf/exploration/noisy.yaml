kind: noisy
