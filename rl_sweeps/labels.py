"""Names for configs, from the plain settings in `config.yaml`, and which settings vary."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

Settings = dict[str, Any]
METHOD_GROUPS = ("algo", "network", "buffer", "exploration")
PLAINEST = {"plain", "table", "uniform", "epsilon_greedy", "none"}
TOP_LEVEL = ("steps", "episodes", "num_envs", "precision", "code")
SWITCHES = {"algo.double", "network.dueling"}  # an option's name usually says what these are


def env_label(settings: Settings) -> str:
    env = settings["env"]
    if env["kind"] == "atari":
        return env["game"]
    if env["kind"] == "frozen_lake":
        return re.sub(r"\d+x\d+$", f"{len(env['map'])}x{len(env['map'][0])}", env["name"])
    return env["id"].rpartition(":")[2] if env["name"] == "gym" else env["name"]


def method_name(settings: Settings) -> str:
    """The algo and whatever departs from the plainest choices, such as `dqn+per+3-step`."""
    algo, *parts = (settings[group]["name"] for group in METHOD_GROUPS)
    if (n_step := settings["buffer"]["n_step"]) > 1:
        parts.append(f"{n_step}-step")
    return "+".join([algo, *(part for part in parts if part not in PLAINEST)])


def choices(settings: Settings) -> Settings:
    names = {f"{group}_name": settings[group]["name"] for group in METHOD_GROUPS}
    return names | {"n_step": settings["buffer"]["n_step"]}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def varying_settings(
    all_settings: Sequence[Settings], places: Sequence[Any]
) -> list[dict[str, str]]:
    """For each config, its values of the fields that differ among like configs in its place.

    Configs are alike for a field when they have the same recipe, and the same kinds of algo and of
    that field's group. What follows from a recipe or a name is thus no finding of its own.
    """
    entries = []
    for settings, place in zip(all_settings, places, strict=True):
        peers = place, settings["algo"]["kind"], settings.get("recipe")
        entry: dict[str, Any] = {"recipe": (peers[:2], shown(settings.get("recipe")))}
        entry |= {key: (peers, shown(settings.get(key))) for key in TOP_LEVEL}
        for group in METHOD_GROUPS:
            for name, value in settings[group].items():
                key = f"{group}.{name}"
                if name not in ("name", "kind", "n_step"):
                    option = settings[group]["name" if key in SWITCHES else "kind"]
                    entry[key] = ((*peers, option), shown(value))
        entries.append(entry)
    seen = defaultdict(set)
    for entry in entries:
        for key, (alike, text) in entry.items():
            seen[key, alike].add(text)
    return [{k: text for k, (peers, text) in e.items() if len(seen[k, peers]) > 1} for e in entries]


def label(settings: Settings, varying: dict[str, str]) -> str:
    return " ".join([method_name(settings), *(f"{key}={text}" for key, text in varying.items())])


def protocol(settings: Settings) -> dict[str, str]:
    """What decides the meaning of a score: the env's settings, and how it was evaluated."""
    env = {f"env.{key}": shown(value) for key, value in settings["env"].items() if key != "name"}
    return env | {"eval.epsilon": shown(settings["eval"]["epsilon"])}


def place_names(all_settings: Sequence[Settings]) -> list[tuple[str, str]]:
    """Each config's env, and whatever sets its protocol apart from others on that env."""
    places = [(env_label(settings), protocol(settings)) for settings in all_settings]
    seen = defaultdict(set)
    for env, rules in places:
        for key, text in rules.items():
            seen[env, key].add(text)
    return [
        (env, ", ".join(f"{key}={text}" for key, text in rules.items() if len(seen[env, key]) > 1))
        for env, rules in places
    ]


def place_title(env: str, remark: str) -> str:
    return f"{env} ({remark})" if remark else env


def components(settings: Settings) -> dict[str, str]:
    """The choices that an ablation switches one by one, whichever option bundles them."""
    algo, network = settings["algo"], settings["network"]
    built_in = ":" not in network["kind"]
    return {
        "algo": "dqn" if algo["name"] == "double_dqn" else algo["name"],
        "algo.double": shown(algo.get("double", False)),
        "network": network["kind"] if built_in else network["name"],
        "network.dueling": shown(network.get("dueling", False)),
        "buffer": settings["buffer"]["name"],
        "buffer.n_step": shown(settings["buffer"]["n_step"]),
        "exploration": settings["exploration"]["name"],
    }
