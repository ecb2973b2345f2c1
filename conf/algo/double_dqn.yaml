kind: dqn
double: true
