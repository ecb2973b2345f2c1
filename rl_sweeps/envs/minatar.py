"""The MinAtar games (Young and Tian 2019), played through the authors' own package."""

from typing import Any

import gymnasium
import numpy as np
from matplotlib import colormaps
from minatar import Environment

PIXELS_PER_CELL = 24
FREEWAY_STEPS = 2501  # The game ends itself then. The others may go on for ever.


class MinAtar(gymnasium.Env):
    """The package's own Gymnasium env builds a generator for each seed, which takes longer than
    an early episode of Breakout, and carries a sticky action over into the next episode.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        sticky_actions: float,
        difficulty_ramping: bool,
        full_action_space: bool,
        render_mode: Any = None,
    ) -> None:
        self._game = Environment(game, sticky_actions, difficulty_ramping)
        self._game.seed(0)  # The game and its sticky actions now share `_game.random`.
        self._moves = range(6) if full_action_space else self._game.minimal_action_set()
        self.action_space = gymnasium.spaces.Discrete(len(self._moves))
        self.observation_space = gymnasium.spaces.MultiBinary(self._game.state_shape())
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self._game.random.seed(seed)
        self._game.last_action = 0
        self._game.reset()
        return self._game.state(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, over = self._game.act(self._moves[action])
        return self._game.state(), reward, over, False, {}

    def render(self) -> Any:
        planes = self._game.state()
        colours = colormaps["tab10"](np.arange(planes.shape[2]), bytes=True)[:, :3]
        cells = colours[planes.argmax(2)] * planes.any(2, keepdims=True)
        return cells.repeat(PIXELS_PER_CELL, 0).repeat(PIXELS_PER_CELL, 1)


gymnasium.register("MinAtar-v0", f"{__name__}:MinAtar")
gymnasium.register("MinAtarFreeway-v0", f"{__name__}:MinAtar", max_episode_steps=FREEWAY_STEPS)
