"""An example of your own components. docs/extending.md explains it."""
