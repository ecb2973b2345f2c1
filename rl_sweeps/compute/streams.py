"""Torch random numbers, from one generator for each run."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rl_sweeps.seeding import derive_seeds
from rl_sweeps.state import State, Stateful


class Streams(Stateful):
    """Draws have a leading run axis, and a run's draws do not depend on its companions."""

    def __init__(self, seeds: Sequence[int], purpose: str, device: torch.device) -> None:
        self.device = device
        self.generators = [
            torch.Generator(device).manual_seed(int(seed))
            for seed in derive_seeds(seeds, purpose)[:, 0]
        ]

    def uniform(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        draws = torch.empty(len(self.generators), *shape, dtype=dtype, device=self.device)
        for row, generator in zip(draws, self.generators, strict=True):
            row.uniform_(generator=generator)
        return draws

    def normal(self, *shape: int) -> Tensor:
        draws = torch.empty(len(self.generators), *shape, device=self.device)
        for row, generator in zip(draws, self.generators, strict=True):
            row.normal_(generator=generator)
        return draws

    def state_dict(self, run: int) -> State:
        return {self.device.type: self.generators[run].get_state().numpy().tobytes().hex()}

    def load_state_dict(self, run: int, state: State) -> None:
        generator = self.generators[run]
        if self.device.type in state:
            saved = bytearray.fromhex(state[self.device.type])
            generator.set_state(torch.frombuffer(saved, dtype=torch.uint8))
        else:  # The run moved between CPU and GPU, whose generators differ: start a new stream.
            generator.manual_seed(int(derive_seeds([generator.initial_seed()], str(state))[0, 0]))


class GlobalStream(Streams):
    """Torch's default generator, which a user's layers draw from. Such runs are never packed."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        torch.manual_seed(int(derive_seeds(seeds, "global")[0, 0]))
        self.device = device
        if device.type == "cuda":
            self.generators = [torch.cuda.default_generators[torch.cuda.current_device()]]
        else:
            self.generators = [torch.default_generator]
        self.generators *= len(seeds)
