kind: feed_forward
dueling: true
