"""What a checkpoint saves. Parts declare nothing: their public attributes are their state."""

from typing import Any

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
