"""What a checkpoint saves. Parts list nothing: their public attributes are their state."""

from collections.abc import Iterator
from typing import Any, ClassVar

from rl_sweeps.errors import UserError

State = dict[str, Any]


class Open(State):
    """State whose entries come and go. A saved array that is not there yet loads as numpy's."""


def is_array(value: object) -> bool:
    """Whether this is a numpy array or a torch tensor, found without importing torch."""
    return getattr(value, "ndim", 0) > 0


def stored_name(owner: object, attribute: str) -> str | None:
    """A stored name is for ever, so a class whose attribute is renamed notes it in `STORED_AS`."""
    for cls in type(owner).__mro__:
        if attribute in vars(cls).get("STORED_AS", ()):
            return vars(cls)["STORED_AS"][attribute]
    return attribute


class Stateful:
    """A mutable part of a trainer, holding a pack of runs that advance in lock step.

    Three kinds of public attribute are saved: arrays and tensors, whose first axis is the run;
    numbers, which the runs share; and other `Stateful` parts. Attributes that start with an
    underscore are constants or scratch space. Override both methods to add JSON values.
    """

    STORED_AS: ClassVar[dict[str, str | None]] = {}  # None leaves an attribute out

    def _stored(self) -> Iterator[tuple[str, str, Any]]:
        for attribute, value in vars(self).items():
            if not attribute.startswith("_") and (name := stored_name(self, attribute)):
                yield attribute, name, value

    def state_dict(self, run: int) -> State:
        """One run's state. Arrays are live views, so that saving needs no second copy."""
        state: State = {}
        for _, name, value in self._stored():
            if isinstance(value, Stateful):
                state[name] = value.state_dict(run)
            elif is_array(value):
                state[name] = value[run : run + 1]
            elif isinstance(value, int | float):
                state[name] = value
        return state

    def load_state_dict(self, run: int, state: State) -> None:
        """Restore all but the arrays, which the checkpoint has already refilled in place."""
        for attribute, name, value in self._stored():
            if name not in state:
                continue
            if isinstance(value, Stateful):
                value.load_state_dict(run, state[name])
            elif isinstance(value, int | float):
                setattr(self, attribute, state[name])


def check_saveable(part: Stateful, runs: int) -> None:
    """Refuse state that a checkpoint would silently miss, before any training depends on it."""
    saves_itself = type(part).state_dict is not Stateful.state_dict
    for name, _, value in part._stored():
        if isinstance(value, Stateful):
            check_saveable(value, runs)
        elif not (saves_itself or isinstance(value, int | float | str | None)):
            if is_array(value) and len(value) == runs:
                continue
            raise UserError(
                f"{type(part).__name__}.{name} cannot be checkpointed. Make it a number or an "
                f"array whose first axis has length {runs}, call it _{name} if it never changes, "
                "or override state_dict and load_state_dict."
            )
