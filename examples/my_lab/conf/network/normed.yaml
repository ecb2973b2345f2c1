kind: my_lab.parts:NormedTorso
width: 64
