"""Five ideas from the literature, one to a file. docs/extending.md explains them."""
