kind: munchausen
