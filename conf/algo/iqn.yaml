kind: iqn
