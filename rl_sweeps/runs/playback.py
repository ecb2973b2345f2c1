"""Play a saved policy, and record it."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from rl_sweeps.envs.apart import EMULATORS, Apart
from rl_sweeps.envs.base import VectorEnv
from rl_sweeps.envs.episodes import Episodes, play_episodes
from rl_sweeps.errors import UserError
from rl_sweeps.interpreter import allowed_cores, importing
from rl_sweeps.runs.folder import CONFIG, POLICY, RunFolder
from rl_sweeps.runs.policy import SavedPolicy
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.tabular.table_trainer import NOMINAL_STEPS

MAX_GIF_FRAMES = 1800  # a GIF is assembled in memory; an MP4 streams, and has no limit
MAX_EPISODES = 1_000_000
CHANNELS = {1: [0, 0, 0], 3: [0, 1, 2], 4: [0, 1, 2]}  # the red, green and blue among so many


def load_policy(folder: RunFolder, greedy: bool = False) -> SavedPolicy:
    if not (folder / CONFIG).exists():
        raise UserError(f"{folder.path} is no run. Give one of the folders inside a sweep.")
    if not (folder / POLICY).exists():
        raise UserError(f"{folder.path} has no policy yet. Run its command again to finish it.")
    config = folder.config()
    try:
        with importing():  # A network brings in torch.
            learned = config.algo.load_policy(config, folder / POLICY)
    except SafetensorError as error:
        raise UserError(f"{folder / POLICY} is damaged: {error}") from error
    return SavedPolicy(learned, config.env.codec(), greedy)


def _video_writer(path: Path, per_second: int) -> Any:
    import imageio.v2 as imageio

    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".gif":
        return imageio.get_writer(path, duration=1000 / per_second, loop=0)
    return imageio.get_writer(path, fps=per_second, macro_block_size=2)


def as_rgb(drawn: np.ndarray) -> np.ndarray:
    """What an env rendered, as bytes [height, width, 3]."""
    picture = drawn[-1] if drawn.ndim == 4 and len(drawn) else drawn  # a list of pictures
    if picture.ndim not in (2, 3) or picture.dtype.kind not in "buif":
        raise UserError("This env draws no pictures. Give it the render mode 'rgb_array'.")
    picture = np.atleast_3d(picture)
    if picture.shape[2] not in CHANNELS:
        picture = np.moveaxis(picture, 0, 2)
    is_fraction = picture.dtype.kind in "bf" and picture.max() < 2  # Shading may overshoot 1.
    levels = picture * 255.0 if is_fraction else picture
    if picture.shape[2] not in CHANNELS or not (picture.min() > -0.5 and picture.max() < 256):
        raise UserError(
            f"This env draws an array of shape {drawn.shape}, from {drawn.min():g} to "
            f"{drawn.max():g}. Make it [height, width, 3], from 0 to 255 or from 0.0 to 1.0."
        )
    colours = levels[..., CHANNELS[picture.shape[2]]]
    return colours.round().clip(0, 255).astype(np.uint8)


def _picture(envs: VectorEnv) -> np.ndarray:
    try:
        return as_rgb(envs.render())
    except NotImplementedError:
        return as_rgb(np.empty(0))


def replay(
    folder: RunFolder, episodes: int, seed: int, video: Path | None = None, greedy: bool = False
) -> tuple[np.ndarray, int]:
    """The episodes' returns, and how many were cut. Any video shows the first."""
    if not 1 <= episodes <= MAX_EPISODES or seed < 0:
        raise UserError(f"Give 1 to {MAX_EPISODES:,} episodes, and a seed of 0 or more.")
    if video and video.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"Cannot record to {video}: end the name with .gif or .mp4.")
    policy, config = load_policy(folder, greedy), folder.config()
    per_second = {"discrete": 4, "vector": 50}.get(config.spec.observation, 25)
    frames_left = MAX_GIF_FRAMES if video and video.suffix.lower() == ".gif" else np.inf

    def play(purpose: str, count: int, path: Path | None) -> Episodes:
        if config.spec.in_lock_step and count > 1:
            seeds = derive_seeds([seed], purpose, min(count, EMULATORS))
            envs: VectorEnv = Apart(config.env.build, seeds, allowed_cores())
        else:
            envs = config.env.build(derive_seeds([seed], purpose), render=path is not None)
        policy.reset()

        def act(frames: np.ndarray, is_first: np.ndarray) -> np.ndarray:
            nonlocal frames_left
            if path and frames_left:
                frames_left -= 1
                writer.append_data(_picture(envs))
            policy.reset(is_first[0])
            return policy.act(frames[0])[None]

        with closing(envs), ExitStack() as stack:
            if path:
                _picture(envs)  # so that an env that draws nothing leaves no file
                writer = stack.enter_context(_video_writer(path, per_second))
            steps = config.steps or NOMINAL_STEPS
            return play_episodes(envs, act, count, lambda: None, steps, policy.narrow)

    played = [play("first playback", 1, video)] if video or not config.spec.in_lock_step else []
    if rest := episodes - len(played):
        played.append(play("playback", rest, None))
    cut = sum(some.summary(0).get("eval_cut_episodes", 0) for some in played)
    return np.concatenate([some.returns[0] for some in played]), cut


def print_evaluation(
    path: Path, episodes: int, seed: int, video: Path | None, greedy: bool
) -> None:
    returns, cut = replay(RunFolder(path), episodes, seed, video, greedy)
    spread = f"from {returns.min():g} to {returns.max():g}"
    print(f"Mean return over {episodes} episodes: {returns.mean():g} ({spread})")
    if cut:
        print(f"{cut} of them had not ended, and were cut: the env has no time limit.")
    if video:
        print(f"Video: {video}")
