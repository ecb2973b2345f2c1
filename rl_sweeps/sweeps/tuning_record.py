"""What a sweep keeps of its tuning: the frozen searches, the trials, and the winners' recipe."""

import shlex
from pathlib import Path
from typing import Any

from rl_sweeps.composition.ranges import TUNING_SEEDS
from rl_sweeps.composition.search import Search, Tuning, probes
from rl_sweeps.composition.tree import Tree, nested
from rl_sweeps.config.validation import checked
from rl_sweeps.errors import UserError
from rl_sweeps.labels import counted, env_label, method_name, shown
from rl_sweeps.runs.folder import TRIALS, atomic_file, read_json, write_json
from rl_sweeps.runs.names import TUNING
from rl_sweeps.sweeps.display import console, table
from rl_sweeps.sweeps.trials import Trial, pooled, round_ends, winner
from rl_sweeps.yaml_files import read_yaml, yaml_text

SEARCHES = f"{TRIALS}/searches.yaml"
FORMAT_VERSION = 1
RECIPE_HEADING = """\
# The winners of this sweep's tuning. A section such as `dqn/cartpole` has the recipe that they
# started from, and one with conditions has a method's own settings.
"""


def frozen_tuning(sweep: Path) -> Tuning:
    return checked(Tuning, read_yaml(sweep / SEARCHES), f"{sweep / SEARCHES} is damaged: ")


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as file:
        file.write(text.encode())


def _method(search: Search) -> str:
    settings = search.targets[0].settings
    return settings["variant"] or method_name(settings)


def _envs(search: Search) -> list[str]:
    return [env_label(target.settings) for target in search.targets]


class Record:
    """Creating one writes nothing."""

    def __init__(self, path: Path, tuning: Tuning) -> None:
        self.path, self.tuning = path, tuning
        self.tuned = {key: search for key, search in tuning.searches.items() if search.ranges}
        stored = read_json(path / TUNING) or {"searches": []}
        if stored.get("format_version", 1) > FORMAT_VERSION:
            raise UserError(f"{path / TUNING} comes from a newer rl_sweeps: upgrade to read it.")
        # A search with no score has decided nothing. It starts again, so a fault can be mended.
        earlier = {
            search["key"]: search["trials"]
            for search in stored["searches"]
            if any(trial.get("score") is not None for trial in search["trials"])
        }
        self._earlier = frozen_tuning(path) if (path / SEARCHES).exists() else None
        if earlier and self._earlier and not self._continues(self._earlier):
            raise UserError(
                f"{path} was tuned with other methods, ranges or tune settings, and its methods "
                "would no longer have had the same chance. You may add methods, envs and seeds to "
                f"its command. For anything else, give another sweep=NAME. See {path / TUNING}."
            )
        self.trials: dict[str, list[Trial]] = {key: earlier.get(key, []) for key in tuning.searches}

    def _continues(self, earlier: Tuning) -> bool:
        now = self.tuning.searches
        return earlier.settings == self.tuning.settings and all(
            key in now and now[key].ranges == search.ranges
            for key, search in earlier.searches.items()
        )

    def _winner(self, trials: list[Trial]) -> int | None:
        done = sum("scores" in trial for trial in trials) == self.tuning.settings.trials
        return winner(trials, self.tuning.settings.minimize) if done else None

    def best_values(self, key: str) -> Tree:
        """The winner's, and until there is one, the first of each range."""
        index = self._winner(trials := self.trials[key])
        return (
            probes(self.tuning.searches[key].ranges)[0]
            if index is None
            else trials[index]["values"]
        )

    def freeze(self) -> None:
        """With every seed that was ever asked for, so that resuming finishes them all."""
        frozen = self.tuning.model_dump()
        for key, search in self._earlier.searches.items() if self._earlier else ():
            for target, earlier in zip(
                frozen["searches"].get(key, {}).get("targets", []), search.targets, strict=False
            ):
                target["seeds"] = list(dict.fromkeys(earlier.seeds + target["seeds"]))
        _write_text(self.path / SEARCHES, yaml_text(frozen))
        self.save()

    def save(self) -> None:
        settings = self.tuning.settings
        header = settings.model_dump(exclude={"space"}) | {
            "seeds": list(TUNING_SEEDS[: settings.seeds])
        }
        searches = list(map(self._entry, self.tuned))
        write_json(
            self.path / TUNING, {"format_version": FORMAT_VERSION, **header, "searches": searches}
        )

    def _entry(self, key: str) -> dict[str, Any]:
        search, trials = self.tuning.searches[key], self.trials[key]
        scored = [trial for trial in trials if "scores" in trial]
        for trial, score in zip(scored, pooled(scored, "scores"), strict=True):
            trial["score"] = score
        index = self._winner(trials)
        values = {} if index is None else trials[index]["values"]
        return {
            "key": key,
            "method": _method(search),
            "envs": _envs(search),
            "ranges": {
                name: {"choices": span.choices}
                if span.choices
                else span.model_dump(exclude={"choices"})
                for name, span in search.ranges.items()
            },
            "trials": trials,
            "winner": index,
            "at_edge": [
                name for name, value in values.items() if search.ranges[name].is_at_edge(value)
            ],
            "stems": [target.config(values, "final").stem() for target in search.targets if values],
        }

    def conclude(self) -> None:
        """Show the winners and write their recipe."""
        rows, edges = [], []
        for entry in map(self._entry, self.tuned):
            method, envs, trials = entry["method"], ", ".join(entry["envs"]), entry["trials"]
            if entry["winner"] is None:
                cause = next((t["error"] for t in trials if t.get("error")), "None has a score.")
                raise UserError(
                    f"No trial of {method} on {envs} worked. Change its ranges. {cause}"
                )
            best = trials[entry["winner"]]
            values = " ".join(f"{key}={shown(value)}" for key, value in best["values"].items())
            rows.append(
                (envs, method, values, f"{best['score']:.4g}", sum(t["failed"] > 0 for t in trials))
            )
            edges += [
                f"The best {key} for {method} on {envs} is at the edge of its range: widen it."
                for key in entry["at_edge"]
            ]
        console.print(table(("env", "method", "winner", "tuning score", "failed trials"), rows, 2))
        for edge in edges:
            console.print(edge)
        names = " or ".join(f"recipe={name}" for name in self._write_recipes())
        console.print(
            f"To use the winners again: --config-dir {shlex.quote(str(self.path))} {names}"
        )

    def _write_recipes(self) -> list[str]:
        """One, unless the sweep compares recipes on an env. Then each has its own."""
        targets = [
            (key, target)
            for key, search in self.tuning.searches.items()
            for target in search.targets
        ]
        sources = {(next(iter(t.recipe)), t.settings["recipe"]) for _, t in targets}
        apart = len(sources) > len(dict(sources))
        recipes: dict[str, Tree] = {}
        for key, target in targets:
            name = f"tuned_{target.settings['recipe']}" if apart else "tuned"
            *_, (title, own) = target.recipe.items()
            winning = nested([*own.items(), *self.best_values(key).items()])
            recipes.setdefault(name, {}).update(target.recipe | {title: winning})
        for name, sections in recipes.items():
            _write_text(self.path / "recipe" / f"{name}.yaml", RECIPE_HEADING + yaml_text(sections))
        return list(recipes)

    def print_cost(self) -> None:
        settings, rows = self.tuning.settings, []
        runs = {"trial": 0, "final": 0}
        budgets: dict[str, int] = {}
        for search in self.tuning.searches.values():
            each = settings.trials * settings.seeds * bool(search.ranges)
            ranges = "; ".join(f"{key} {span}" for key, span in search.ranges.items())
            rows.append(
                (
                    ", ".join(_envs(search)),
                    _method(search),
                    ranges or "nothing",
                    each * len(search.targets),
                )
            )
            for target in search.targets:
                runs["trial"] += each
                runs["final"] += len(target.seeds)
                for unit in ("steps", "episodes"):
                    if budget := target.settings[unit]:
                        budgets[unit] = budgets.get(unit, 0) + budget * (each + len(target.seeds))
        console.print(table(("env", "method", "tuned", "trial runs"), rows, 1))
        totals = [f"{runs['trial']:,} trial runs", counted(runs["final"], "final run")]
        totals += [f"{budget:,} {unit}" for unit, budget in budgets.items()]
        rounds = counted(len(round_ends(settings)), "round")
        console.print(
            f"Each method gets {counted(settings.trials, 'trial')} in {rounds}, on "
            f"{counted(settings.seeds, 'seed')} each. In all: {', '.join(totals)}."
        )
