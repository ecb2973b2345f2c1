kind: feed_forward
