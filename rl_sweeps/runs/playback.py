"""Play a saved policy, and record it."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from rl_sweeps.envs.base import VectorEnv
from rl_sweeps.envs.episodes import play_episodes
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import CONFIG, POLICY, RunFolder
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.trainer import Policy

MAX_GIF_FRAMES = 1800  # a GIF is assembled in memory; an MP4 streams, and has no limit
MAX_EPISODES = 1_000_000
CHANNELS = {1: [0, 0, 0], 3: [0, 1, 2], 4: [0, 1, 2]}  # the red, green and blue among so many


def load_policy(folder: RunFolder) -> Policy:
    if not (folder / CONFIG).exists():
        raise UserError(f"{folder.path} is no run. Give one of the folders inside a sweep.")
    if not (folder / POLICY).exists():
        raise UserError(f"{folder.path} has no policy yet. Run its command again to finish it.")
    config = folder.config()
    try:
        return config.algo.load_policy(config, folder / POLICY)
    except SafetensorError as error:
        raise UserError(f"{folder / POLICY} is damaged: {error}") from error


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


def replay(folder: RunFolder, episodes: int, seed: int, video: Path | None = None) -> np.ndarray:
    """The returns of so many episodes. The video, if one is asked for, shows the first."""
    if not 1 <= episodes <= MAX_EPISODES or seed < 0:
        raise UserError(f"Give 1 to {MAX_EPISODES:,} episodes, and a seed of 0 or more.")
    if video and video.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"Cannot record to {video}: end the name with .gif or .mp4.")
    policy, config = load_policy(folder), folder.config()
    returns = []
    for purpose, count, path in (("first playback", 1, video), ("playback", episodes - 1, None)):
        if count:
            envs = config.env.build(derive_seeds([seed], purpose), render=path is not None)
            per_second = {"discrete": 4, "vector": 50}.get(config.spec.observation, 25)
            returns.append(_play(policy, envs, count, path, per_second))
    return np.concatenate(returns)


def _play(policy: Policy, envs: VectorEnv, count: int, video: Path | None, rate: int) -> np.ndarray:
    with ExitStack() as stack:
        stack.enter_context(closing(envs))
        frames_left = 0.0
        if video:
            _picture(envs)
            writer = stack.enter_context(_video_writer(video, rate))
            frames_left = MAX_GIF_FRAMES if video.suffix.lower() == ".gif" else np.inf

        def act(observations: np.ndarray, is_first: np.ndarray) -> np.ndarray:
            nonlocal frames_left
            if frames_left:
                frames_left -= 1
                writer.append_data(_picture(envs))
            if is_first[0, 0]:
                policy.reset()
            return np.array([[policy(observations[0, 0])]])

        return play_episodes(envs, act, count, lambda: None).returns[0]


def print_evaluation(path: Path, episodes: int, seed: int, video: Path | None) -> None:
    returns = replay(RunFolder(path), episodes, seed, video)
    spread = f"from {returns.min():g} to {returns.max():g}"
    print(f"Mean return over {episodes} episodes: {returns.mean():g} ({spread})")
    if video:
        print(f"Video: {video}")
