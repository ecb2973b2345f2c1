"""The name of a run's variant, for as long as it is true of the run."""

from rl_sweeps.composition.draft import METHOD_GROUPS, Draft, fields_in
from rl_sweeps.composition.groups import Composer
from rl_sweeps.composition.tree import leaves, lookup, nested

IMPLIED = ("none", "table")  # by the algo, which is named already


def variant_name(composer: Composer, draft: Draft) -> str | None:
    """None if the run undoes any of the variant, and `per+dueling` if it adds a component."""
    if (variant := draft.choices.get("variant")) is None:
        return None
    layers = [layer for layer in draft.layers if layer.name.startswith("variant/")]
    alone = composer.compose({"variant": variant})
    chosen = {group for layer in layers for group in layer.overridden}
    own = Draft.of(alone, [])
    if any(draft.choices[g] != alone.choices[g] for g in METHOD_GROUPS if g in chosen):
        return None
    for key, value in leaves(nested(pair for layer in layers for pair in fields_in(layer))):
        if key.partition(".")[0] in METHOD_GROUPS and lookup(draft.settings, key) != value:
            return None
    added = [
        name
        for group in METHOD_GROUPS
        if (name := draft.settings[group]["name"]) not in (own.settings[group]["name"], *IMPLIED)
    ]
    n_step = lookup(draft.settings, "buffer.n_step", 1)
    added += [f"{n_step}-step"] * (n_step != lookup(own.settings, "buffer.n_step", 1))
    return "+".join([variant, *added])
