"""A saved neural policy, for one env at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from rl_sweeps.compute.device import Hardware
from rl_sweeps.config.algos import NeuralOption
from rl_sweeps.config.run import RunConfig


class NeuralPolicy:
    def __init__(self, config: RunConfig, path: Path) -> None:
        assert isinstance(config.algo, NeuralOption)
        hardware = Hardware.of(config.model_copy(update={"device": "cpu", "precision": "fp32"}))
        with torch.random.fork_rng(devices=[]):
            brain = config.algo.build_brain(config, [config.seed], "policy", hardware)
        brain.weights.network.load_state_dict(load_file(path))
        self._actor = brain.actor(1, training=False)
        self._is_first = np.ones((1, 1), bool)

    def reset(self) -> None:
        self._is_first[:] = True

    def __call__(self, observation: Any) -> int:
        action = self._actor(np.asarray(observation)[None, None], self._is_first)
        self._is_first[:] = False
        return int(action[0, 0])
