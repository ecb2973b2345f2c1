"""What a checkpoint saves. Parts declare nothing: their public attributes are their state."""

from typing import Any

from rl_sweeps.errors import UserError

State = dict[str, Any]


def is_array(value: object) -> bool:
    """Whether this is a numpy array or a torch tensor, found without importing torch."""
    return getattr(value, "ndim", 0) > 0


class Stateful:
    """A mutable part of a trainer, holding a pack of runs that advance in lock step.

    Three kinds of public attribute are saved: arrays and tensors, whose first axis is the run;
    numbers, which the runs share; and other `Stateful` parts. Attributes that start with an
    underscore are constants or scratch space. Override both methods to add JSON values.
    """

    def state_dict(self, run: int) -> State:
        """One run's state. Arrays are live views, so that saving needs no second copy."""
        state: State = {}
        for name, value in vars(self).items():
            if name.startswith("_"):
                continue
            if isinstance(value, Stateful):
                state[name] = value.state_dict(run)
            elif is_array(value):
                state[name] = value[run : run + 1]
            elif isinstance(value, int | float):
                state[name] = value
        return state

    def load_state_dict(self, run: int, state: State) -> None:
        """Restore all but the arrays, which the checkpoint has already refilled in place."""
        for name, value in vars(self).items():
            if name not in state:
                continue
            if isinstance(value, Stateful):
                value.load_state_dict(run, state[name])
            elif isinstance(value, int | float):
                setattr(self, name, state[name])


def check_saveable(part: Stateful, runs: int) -> None:
    """Refuse state that a checkpoint would silently miss, before any training depends on it."""
    saves_itself = type(part).state_dict is not Stateful.state_dict
    for name, value in vars(part).items():
        if isinstance(value, Stateful):
            check_saveable(value, runs)
        elif not (
            saves_itself or name.startswith("_") or isinstance(value, int | float | str | None)
        ):
            if is_array(value) and len(value) == runs:
                continue
            raise UserError(
                f"{type(part).__name__}.{name} cannot be checkpointed. Make it a number or an "
                f"array whose first axis has length {runs}, call it _{name} if it never changes, "
                "or override state_dict and load_state_dict."
            )
