kind: my_lab.parts:NewestTooOption
