"""Running means on the learner's device, which the host reads only when a row is due."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from rl_sweeps.errors import UserError
from rl_sweeps.state import Open, State, Stateful
from rl_sweeps.trainer import Row

LOGGED_ELSEWHERE = {
    *("env_steps", "updates", "episodes", "episode_length", "train_return", "eval_return"),
    *("train_seconds", "steps_per_second", "success_rate", "epsilon", "temperature", "per_beta"),
    *("noise_scale", "seed", "method", "env", "status"),
}


class Averages(Stateful):
    def __init__(self, names: Sequence[str], runs: int, device: torch.device) -> None:
        self._names = names
        self._extras: dict[str, Tensor] = {}  # A user's names are known from the first update on.
        self._latest: list[Row] = [{} for _ in range(runs)]
        self.totals = torch.zeros(runs, len(names), device=device)
        self.taken_at = 0

    def add(self, values: Tensor) -> None:
        self.totals.add_(values)

    def add_extras(self, means: Mapping[str, Tensor]) -> None:
        for name, mean in means.items():
            total, count = self._extra(name).unbind(1)
            total.add_(mean)
            count.add_(1)

    def report(self, run: int, values: Mapping[str, float]) -> None:
        """For the next row, as they are."""
        self._check_names(values)
        self._latest[run] |= {name: float(value) for name, value in values.items()}

    def _extra(self, name: str) -> Tensor:
        """Totals and counts [run, 2], since a metric need not be given by every update."""
        if name not in self._extras:
            self._check_names([name])
            self._extras[name] = self.totals.new_zeros(len(self.totals), 2)
        return self._extras[name]

    def _check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if not isinstance(name, str) or name in LOGGED_ELSEWHERE or name in self._names:
                raise UserError(f"A metric cannot be called {name!r}. Give it a name of its own.")

    def take(self, updates: int) -> list[Row]:
        count, self.taken_at = updates - self.taken_at, updates
        rows = [
            {name: total / count for name, total in zip(self._names, row, strict=True) if count}
            | latest
            for row, latest in zip(self.totals.tolist(), self._latest, strict=True)
        ]
        for name, extra in self._extras.items():
            for row, (total, given) in zip(rows, extra.tolist(), strict=True):
                row |= {name: total / given} if given else {}
            extra.zero_()
        self.totals.zero_()
        self._latest = [{} for _ in rows]
        return rows

    def state_dict(self, run: int) -> State:
        extras = Open({name: extra[run].tolist() for name, extra in self._extras.items()})
        return super().state_dict(run) | {"extras": extras, "latest": Open(self._latest[run])}

    def load_state_dict(self, run: int, state: State) -> None:
        super().load_state_dict(run, state)
        self._latest[run] = dict(state.get("latest", {}))
        for name, extra in state.get("extras", {}).items():
            self._extra(name)[run] = torch.tensor(extra)
