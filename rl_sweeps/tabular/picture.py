"""A grid world's policy as arrows over its values."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rl_sweeps.envs.base import Grid

SIDE = 720
SMOOTHING = 2
# From light to dark blue: lightness alone carries the value, whatever the reader's colour vision.
SHADES = np.array([(239, 246, 252), (107, 174, 214), (8, 69, 148)])
ENDINGS = {"H": ((70, 70, 70), "white"), "G": ((230, 159, 0), "black")}
ARROW = np.array(
    [(-1, -0.16), (0.15, -0.16), (0.15, -0.55), (1, 0), (0.15, 0.55), (0.15, 0.16), (-1, 0.16)]
)


def draw_policy(grid: Grid, policy: np.ndarray, values: np.ndarray) -> Image.Image:
    rows, columns = len(grid.cells), len(grid.cells[0])
    cell = SMOOTHING * min(96, max(8, SIDE // max(rows, columns)))
    letters = "".join(grid.cells)
    shown = values[[letter not in ENDINGS for letter in letters]]
    levels = (values - shown.min()) / (np.ptp(shown) or 1)
    picture = Image.new("RGB", (columns * cell, rows * cell))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(cell / 5)
    with_text = cell >= 40 * SMOOTHING
    for state, letter in enumerate(letters):
        top, left = (cell * place for place in divmod(state, columns))
        shade = tuple(int(np.interp(levels[state], (0, 0.5, 1), channel)) for channel in SHADES.T)
        fill, ink = ENDINGS.get(letter, (shade, "white" if levels[state] > 0.65 else "black"))
        draw.rectangle((left, top, left + cell, top + cell), fill, "white", cell // 48)
        centre = left + cell / 2, top + cell * (0.42 if with_text else 0.5)
        if letter not in ENDINGS:
            right, down = grid.moves[policy[state]]
            size = cell * (0.24 if with_text else 0.4)
            corners = centre + size * ARROW @ [[right, down], [-down, right]]
            draw.polygon(corners.ravel().tolist(), ink)
        if with_text and letter in ENDINGS:
            draw.text((centre[0], top + cell / 2), letter, ink, font, "mm")
        elif with_text:
            draw.text((centre[0], top + 0.84 * cell), f"{values[state]:.3g}", ink, font, "mm")
            draw.text((left + cell / 12, top + cell / 16), "S" * (letter == "S"), ink, font)
    return picture.reduce(SMOOTHING)
