"""Which convolutions an image gets. Planning asks this too, so it needs no torch."""

from rl_sweeps.envs.frames import Observed

NATURE = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)]  # filters, size, stride and padding
SMALL = [(16, 3, 1, 1), (32, 3, 2, 1)]
NATURE_MIN_SIDE = 36  # The Nature convolutions shrink anything smaller to nothing.


def is_large_image(array: Observed) -> bool:
    return array.observation == "image" and min(array.shape[1:]) >= NATURE_MIN_SIDE


def is_grid(image: Observed) -> bool:
    """Whether its cells are few enough to be objects, which a strided convolution would blur."""
    return all(3 <= side <= 16 for side in image.shape[1:])
