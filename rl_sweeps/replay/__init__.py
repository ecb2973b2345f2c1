"""The replay store, the samplers that pick from it and the readers that gather batches."""
