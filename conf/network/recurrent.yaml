kind: recurrent
