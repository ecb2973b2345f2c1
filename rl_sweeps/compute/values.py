"""Users' values as JSON and back. Unlike a pickle, reading them runs no code."""

import base64
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

SCALARS = (type(None), bool, int, float, str)
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)}
FACTORIES = {str(kind): kind for kind in (None, int, float, list, dict, set)}  # of a defaultdict
# These give and take their state whole.
KEEPERS: dict[type, tuple[str, str]] = {
    np.random.RandomState: ("get_state", "set_state"),
    random.Random: ("getstate", "setstate"),
    torch.Generator: ("get_state", "set_state"),
    torch.optim.Optimizer: ("state_dict", "load_state_dict"),
}


def accessors(value: Any) -> list[Any]:
    """The methods that get and set the state of a generator or an optimiser."""
    if isinstance(value, np.random.Generator):
        return [partial(act, value.bit_generator, "state") for act in (getattr, setattr)]
    names = next((names for kind, names in KEEPERS.items() if isinstance(value, kind)), ())
    return [getattr(value, name) for name in names]


def encoded(value: Any, borrowed: Collection[int] = ()) -> Any:
    """Raises TypeError for any other kind, and for a view of the `borrowed` storages."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if isinstance(value, Tensor) and value.untyped_storage().data_ptr() not in borrowed:
        raw = value.detach().cpu().flatten().clone().view(torch.uint8).numpy()
        return ["tensor", _text(raw), str(value.dtype).removeprefix("torch."), list(value.shape)]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        return ["array", _text(value), value.dtype.str, list(value.shape), kind is np.ndarray]
    if kind in SEQUENCES.values():
        items = [encoded(item, borrowed) for item in value]
        return [kind.__name__, items, getattr(value, "maxlen", None)]
    if kind in MAPPINGS.values():
        pairs = [[encoded(part, borrowed) for part in pair] for pair in value.items()]
        return [kind.__name__, pairs, str(getattr(value, "default_factory", None))]
    if methods := accessors(value):
        return ["state", encoded(methods[0]())]
    raise TypeError(kind)


def _text(array: Any) -> str:
    return base64.b64encode(array.tobytes()).decode()


def decoded(saved: Any, device: torch.device, live: Any = None) -> Any:
    """What fits goes into `live`, which others may share. Raises LookupError for a misfit."""
    if not isinstance(saved, list):
        return saved
    kind, content, *details = saved
    if kind == "state":
        accessors(live)[1](decoded(content, torch.device("cpu")))
        return live
    if kind in ("tensor", "array"):
        return _array(kind, bytearray(base64.b64decode(content)), details, device, live)
    live = live if type(live).__name__ == kind else None
    if kind in MAPPINGS:
        pairs = ((decoded(key, device), each) for key, each in content)
        items: Any = {key: decoded(each, device, (live or {}).get(key)) for key, each in pairs}
        if live is None:
            live = defaultdict(FACTORIES[details[0]]) if kind == "defaultdict" else MAPPINGS[kind]()
    else:
        fits = kind in ("list", "tuple") and live and len(live) == len(content)
        items = [decoded(each, device, live[i] if fits else None) for i, each in enumerate(content)]
        if live is None or kind in ("tuple", "frozenset"):
            return deque(items, *details) if kind == "deque" else SEQUENCES[kind](items)
    live.clear()
    (live.extend if kind in ("list", "deque") else live.update)(items)
    return live


def _array(kind: str, raw: bytearray, details: list[Any], device: torch.device, live: Any) -> Any:
    dtype, shape, *is_array = details
    if kind == "array":
        value: Any = np.frombuffer(raw, dtype).reshape(shape)
        return _filled(live, value) if is_array[0] else value[()]
    value = torch.empty(shape, dtype=getattr(torch, dtype))
    value.view(-1).view(torch.uint8).numpy()[:] = raw
    return _filled(live, value.to(live.device if isinstance(live, Tensor) else device))


def _filled(live: Any, value: Any) -> Any:
    if not isinstance(live, type(value)) or (live.shape, live.dtype) != (value.shape, value.dtype):
        return value
    (live.detach() if isinstance(live, Tensor) else live)[...] = value
    return live
