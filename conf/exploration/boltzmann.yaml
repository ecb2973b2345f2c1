kind: boltzmann
