"""Some envs of one run, stepped one after another in one process."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from rl_sweeps.envs.base import Step
from rl_sweeps.envs.codec import Codec
from rl_sweeps.envs.generators import putting_back, reseed
from rl_sweeps.envs.making import Blueprint, close
from rl_sweeps.envs.player import Player, as_bytes
from rl_sweeps.envs.shared import Loan
from rl_sweeps.envs.snapshot import Snapshot, Watch
from rl_sweeps.seeding import uniform

RETIRED = -1  # in place of an action
Ended = list[tuple[int, dict[str, float]]]  # by the number of the env in its run


def _diverge(roots: dict[str, Any], seed: int) -> None:
    """Generators that were made once would give every env and every run the same draws."""
    for number, generator in enumerate(Snapshot(roots).generators):
        reseed(generator, seed + (number << 64))


class Team:
    """Each episode has its own seed, drawn from its env's stream. Results go to `step`'s arrays."""

    def __init__(
        self,
        blueprint: Blueprint,
        codec: Codec,
        step: Step,
        seeds: dict[int, int],
        *,
        shares_state: bool,
        render: bool,
    ) -> None:
        self._numbers, shared = list(seeds), blueprint.shared_places()
        Loan.undo()
        self._loan = Loan(shared) if shared and not Loan.is_out() else None
        self._players = [Player(blueprint, codec, step.observations[n, ...], render) for n in seeds]
        # Python's own views are quicker than arrays at taking one value at a time.
        self._outcomes: Any = step.rewards.data, step.terminated.data, step.ended.data
        self._seats = [
            (place, number, self._players[place], as_bytes(step.reached[number, ...]))
            for place, number in enumerate(seeds)
        ]
        self._first_streams = np.array(list(seeds.values()), np.uint64)
        self._seeds, self._histories = [0] * len(seeds), [0] * len(seeds)
        watched = not blueprint.self_contained
        if shares_state:
            _diverge(shared, seeds[0])
        self._shared, self._watches = Watch(shared), []
        for player, seed in zip(self._players, seeds.values(), strict=True):
            roots = {"env": player.env} if watched else {}
            if player.made_at_random:
                _diverge(roots, seed)
            self._watches.append(Watch(roots))

    @putting_back
    def start(self) -> None:
        self._streams = self._first_streams.copy()
        for place in range(len(self._players)):
            self._new_episode(place)
        self._first_frames = [bytes(player.frame) for player in self._players]

    def _new_episode(self, place: int) -> None:
        self._seeds[place] = int(uniform(self._streams, place) * 2**31)
        self._players[place].begin(self._seeds[place])

    @putting_back
    def follow(self, actions: Iterable[int], limit: int) -> tuple[list[int], Ended]:
        """Take each action in a lone env. Returns them, and the episodes that ended."""
        taken, reports = [], []
        for action in actions:
            taken.append(action)
            reports += self._step([action], limit)
        return taken, reports

    def _step(self, actions: list[int], limit: int) -> Ended:
        """`actions` has an entry for every env of the run. Returns the episodes that ended."""
        rewards, terminated, ended = self._outcomes
        reports = []
        for place, number, player, reached in self._seats:
            if (action := actions[number]) == RETIRED:
                ended[number] = False
                continue
            rewards[number], terminated[number], over = player.act(action, limit)
            reached[:], ended[number] = player.frame, over
            if over:
                reports.append((number, player.reported))
                latest = player.checksum.to_bytes(4)
                self._histories[place] = zlib.crc32(latest, self._histories[place])
                self._new_episode(place)
        return reports

    step = putting_back(_step)

    def shared_changes(self) -> dict[str, str | None]:
        return self._shared.changes()

    @putting_back
    def save(self) -> list[dict[str, Any]]:
        return [
            player.save()
            | {
                "stream": int(self._streams[place]),
                "seed": self._seeds[place],
                "history": self._histories[place],
                "changes": self._watches[place].changes(),
            }
            for place, player in enumerate(self._players)
        ]

    @putting_back
    def replay_episodes(
        self, saved: list[dict[str, Any]], actions: list[list[int]], limit: int
    ) -> list[bool]:
        """Play each env's present episode again. Says of each whether it showed the same."""
        self._streams = np.array([saved[number]["stream"] for number in self._numbers], np.uint64)
        alike = []
        for place, number in enumerate(self._numbers):
            player, record = self._players[place], saved[number]
            self._seeds[place], self._histories[place] = record["seed"], record.get("history", 0)
            player.begin(record["seed"], record.get("generator_seed"))
            alike.append(all(self._follows(player, action, limit) for action in actions[number]))
            alike[-1] &= player.checksum == record["checksum"]
        return alike

    @staticmethod
    def _follows(player: Player, action: int, limit: int) -> bool:
        return player.allows(action) and not player.act(action, limit)[2]

    def replay_history(self, saved: list[dict[str, Any]], history: np.ndarray, limit: int) -> bool:
        """Play the run again, [step, env], from its start. Says whether it showed the same."""
        for player, frame in zip(self._players, self._first_frames, strict=True):
            player.frame[:] = frame  # The checkpoint's frames, and so its masks, were put there.
        pairs = list(zip(self._players, self._numbers, strict=True))
        for actions in map(np.ndarray.tolist, history):
            if not all(player.allows(actions[number]) for player, number in pairs):
                return False
            self.step(actions, limit)
        return all(
            (player.checksum, past) == (saved[number]["checksum"], saved[number]["history"])
            for (player, number), past in zip(pairs, self._histories, strict=True)
        )

    def restore(self, saved: list[dict[str, Any]], shared: dict[str, str | None]) -> bool:
        """Put back what replay did not. Says whether all that can be seen is now as it was."""
        changes = [saved[number]["changes"] for number in self._numbers]
        pairs = zip([self._shared, *self._watches], [shared, *changes], strict=True)
        return all([watch.restore(some) for watch, some in pairs])  # noqa: C419

    @putting_back
    def load_players(self, saved: list[dict[str, Any]]) -> None:
        for player, number in zip(self._players, self._numbers, strict=True):
            player.load(saved[number])

    def sees_all(self) -> bool:
        return all(watch.sees_all() for watch in (self._shared, *self._watches))

    @putting_back
    def restart(self, lost: list[bool]) -> None:
        for place, number in enumerate(self._numbers):
            if lost[number]:
                self._new_episode(place)

    def render(self) -> np.ndarray:
        return np.asarray(self._players[0].env.render())

    def close(self) -> None:
        for player in self._players:
            close(player.env)
        if self._loan:
            self._loan.end()
        elif self._shared.changes():  # An evaluation's must not reach the run that has the loan.
            self._shared.restore({})
