kind: my_lab.parts:CountBonusOption
bonus: 10
