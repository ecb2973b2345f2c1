kind: my_lab.parts:AbsoluteDQN
