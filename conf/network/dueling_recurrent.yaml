kind: recurrent
dueling: true
