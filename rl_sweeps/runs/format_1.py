"""Checkpoints of format 1, which held weights as they lay in memory, and not by name."""

from typing import Any

from rl_sweeps.state import State

FLAT = (("optimizer", "mean"), ("optimizer", "mean_square"), ("gradient",))
WEIGHTS = (("brain", "weights"), ("target",))


def _at(state: Any, path: tuple[str, ...]) -> Any:
    for name in ("trainer", *path):
        state = state.get(name, {})
    return state


def _spread(flat: Any, views: list[Any]) -> None:
    """The parameters followed one another, each with the strides that it still has."""
    start = 0
    for view in {view.data_ptr(): view for view in views}.values():  # Weights may be tied.
        piece = view.new_tensor(flat[0, start : start + view.numel()])
        view.copy_(piece.as_strided(view.shape, view.stride()))
        start += view.numel()


def lay_out_anew(saved: State, live: State) -> None:
    """Move the arrays that have no place under their old names into the live ones."""
    for path in WEIGHTS:
        if "flat" in (old := _at(saved, path)):
            # Input scales were not stored. The upgraded config gives the same ones again.
            views = _at(live, path).items()
            trained = [v for name, v in views if name not in old and not name.startswith("inputs.")]
            _spread(old["flat"], trained)
    for path in FLAT:
        if len(flat := _at(saved, path)):
            _spread(flat, list(_at(live, path).values()))
    if (masses := _at(live, ("sampler",)).get("slot_masses")) is not None:
        old = _at(saved, ("sampler", "masses"))[:, : masses.shape[1]]
        masses[:, : old.shape[1]] = masses.new_tensor(old)
