"""Overrides that give a released run's command the settings that its recipe then had."""

from rl_sweeps.composition.overrides import spelled
from rl_sweeps.composition.tree import leaves

# What the recipes `general` and `cartpole` have changed since, and these commands do not set.
RETUNED = (
    *("lr", "gamma", "optimizer", "max_grad_norm", "warm_up_hold_steps"),
    *("v_min", "v_max", "end", "decay_fraction", "sequence_length", "head_hidden", "sigma"),
)


def released_values(folder):
    settings = folder.settings()
    if settings["recipe"] == "atari" and "double" in settings["algo"]:
        return [f"network.conv_init={settings['network']['conv_init']}"]
    if settings["recipe"] not in ("general", "cartpole") or "double" not in settings["algo"]:
        return []
    retuned = [pair for pair in leaves(settings) if pair[0].rpartition(".")[2] in RETUNED]
    return ["network.layer_norm=false", *(f"{key}={spelled(value)}" for key, value in retuned)]
