"""Names for configs and the differences between them, from the plain settings in `config.yaml`."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

Settings = dict[str, Any]
Factors = dict[str, str]  # dotted names, with their values as text

METHOD_GROUPS = ("algo", "network", "buffer", "exploration")
PLAINEST = {"plain", "table", "uniform", "epsilon_greedy", "none"}
# These groups are absent from format 1 configs, which trained as their defaults do.
SEAM_DEFAULTS = {
    "bootstrap": "max",
    "penalty": "none",
    "target_update": "blend",
    "hook": "none",
    "metric": "none",
}
PART_GROUPS = (*METHOD_GROUPS, *SEAM_DEFAULTS)
# Neither training nor the final score depends on these. Any other setting counts as a difference.
BOOKKEEPING = {
    *("seed", "device", "capture", "checkpoint", "wandb", "log", "stage"),
    *("sweep", "recipe", "variant", "experiment"),
    *("eval.video", "eval.every_steps", "eval.periodic_episodes", "env.info_keys", "env.isolate"),
}


class Names(NamedTuple):
    env: str
    method: str


def env_label(settings: Settings) -> str:
    env = settings["env"]
    if env["kind"] == "atari":
        return env["game"] + "_ram" * (env.get("observation") == "ram")
    if env["kind"] == "minatar":
        return f"minatar_{env['game']}"
    if env["kind"] == "frozen_lake":
        return re.sub(r"\d+x\d+$", f"{len(env['map'])}x{len(env['map'][0])}", env["name"])
    return env["id"].rpartition(":")[2] if env["name"] == "gym" else env["name"]


def options(settings: Settings) -> Factors:
    """The name of the option that was chosen in each group but `env`."""
    chosen = {group: settings[group]["name"] for group in PART_GROUPS if group in settings}
    return {group: chosen.get(group) or SEAM_DEFAULTS[group] for group in PART_GROUPS}


def method_name(settings: Settings) -> str:
    """The algo and whatever departs from the plainest choices, such as `dqn+per+3-step`."""
    chosen = options(settings)
    parts = [chosen[group] for group in METHOD_GROUPS[1:] if chosen[group] not in PLAINEST]
    if (n_step := settings["buffer"]["n_step"]) != 1:
        parts.append(f"{n_step}-step")
    seams = (group for group in SEAM_DEFAULTS if group != "metric")  # That only watches.
    parts += [chosen[group] for group in seams if chosen[group] != SEAM_DEFAULTS[group]]
    return "+".join([chosen["algo"], *parts])


def choices(settings: Settings) -> Settings:
    chosen = {f"{group}_name": name for group, name in options(settings).items()}
    return chosen | {"n_step": settings["buffer"]["n_step"]}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), sort_keys=True, default=str)


def flat(settings: Settings) -> Factors:
    """Every setting by its dotted name. A group's own name stands for its kind."""
    found = {}
    for section, value in settings.items():
        if not isinstance(value, dict):
            found[section] = shown(value)
            continue
        for name, inner in value.items():
            if name != "name":
                found[section if name == "kind" else f"{section}.{name}"] = shown(inner)
    return found


def _sets_the_task(key: str) -> bool:
    return key.partition(".")[0] == "env" or key == "eval.epsilon"


def protocol(settings: Settings) -> Factors:
    """What decides the meaning of a score: the env's settings, and how it was evaluated."""
    parts = flat({section: settings[section] for section in ("env", "eval")})
    return {
        key: text for key, text in parts.items() if _sets_the_task(key) and key not in BOOKKEEPING
    }


def factors(settings: Settings) -> Factors:
    """Everything but the protocol that can change a score."""
    return {
        key: text
        for key, text in flat(settings).items()
        if not (_sets_the_task(key) or key in BOOKKEEPING or key.partition(".")[0] in BOOKKEEPING)
    }


def differences(ours: Factors, theirs: Factors) -> list[str]:
    """What only one side has, such as PER's alpha or a part's code, comes with that part."""
    return sorted(key for key, text in ours.items() if theirs.get(key, text) != text)


def varying(peers: Sequence[Hashable], all_factors: Sequence[Factors]) -> list[Factors]:
    """For each config, its values of the factors that differ among those with equal `peers`."""
    seen = defaultdict(set)
    for peer, each in zip(peers, all_factors, strict=True):
        for key, text in each.items():
            seen[peer, key].add(text)
    return [
        {key: text for key, text in each.items() if len(seen[peer, key]) > 1}
        for peer, each in zip(peers, all_factors, strict=True)
    ]


def assignments(values: Factors) -> list[str]:
    return [f"{key}={text}" for key, text in values.items()]


def env_titles(all_settings: Sequence[Settings]) -> list[str]:
    """Each config's env, with whatever sets its protocol apart from others on that env."""
    envs = [env_label(settings) for settings in all_settings]
    remarks = varying(envs, [protocol(settings) for settings in all_settings])
    return [
        f"{env} ({', '.join(assignments(remark))})" if remark else env
        for env, remark in zip(envs, remarks, strict=True)
    ]


def told_apart(given: Sequence[Names], *layers: Sequence[Factors]) -> list[Names]:
    """Namesakes gain the factors in which they differ. A layer is used only if it is needed."""
    for layer in layers:
        given = [
            Names(env, " ".join([method, *assignments(extra)]))
            for (env, method), extra in zip(given, varying(given, layer), strict=True)
        ]
    return list(given)


def distinctions(all_settings: Sequence[Settings]) -> list[list[Factors]]:
    """Layers for `told_apart`. A recipe or an option comes first, as it implies many settings."""
    bundles = [options(each) | {"recipe": shown(each.get("recipe"))} for each in all_settings]
    everything = [factors(settings) for settings in all_settings]
    # A grown run's budget usually tells it apart already.
    return [bundles, [each | {"schedule_steps": ""} for each in everything], everything]


def names(all_settings: Sequence[Settings]) -> list[Names]:
    """For the configs of one sweep. A method is called after its variant, if it has one."""
    methods = [settings.get("variant") or method_name(settings) for settings in all_settings]
    return told_apart(
        list(map(Names, env_titles(all_settings), methods)), *distinctions(all_settings)
    )


def caveats(result: dict[str, Any]) -> list[str]:
    """What a reader has to know about a run's score, wherever it is shown."""
    applies = {
        "no update": result.get("updates") == 0,
        "resumed inexactly": result.get("resumed_exactly") is False,
        "episodes cut": bool(result.get("eval_cut_episodes")),
    }
    return [caveat for caveat, true in applies.items() if true]
