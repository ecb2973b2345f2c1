"""Peers and hardware limits, each in its own process. Prints a rate per second."""

import json
import os
import random
import runpy
import sys
import time

import gymnasium
import numpy as np

# A checkout of PureJaxRL, and a Python that has its requirements. They conflict with ours.
PUREJAXRL, JAX_PYTHON = os.getenv("PUREJAXRL"), os.getenv("PUREJAXRL_PYTHON")


def _steady(model, warm_up, steps):
    model.learn(warm_up)
    before, started = model.num_timesteps, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - started)


def _sb3_envs(game, envs, threads, subprocesses):
    import ale_py
    import torch
    from stable_baselines3.common import env_util, vec_env

    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    if game is None:
        return env_util.make_vec_env("CartPole-v1", envs)
    gymnasium.register_envs(ale_py)
    games = env_util.make_atari_env(
        f"ale_py:ALE/{game}-v5",
        envs,
        env_kwargs={"frameskip": 1},  # The wrapper skips the frames.
        wrapper_kwargs={"noop_max": 0, "terminal_on_life_loss": False},
        vec_env_cls=vec_env.SubprocVecEnv if subprocesses else vec_env.DummyVecEnv,
        vec_env_kwargs={"start_method": "fork"} if subprocesses else {},
    )
    return vec_env.VecFrameStack(games, 4)


def _replay_settings(envs, batch, period):
    return {
        "buffer_size": 50_000,
        "learning_starts": 512,
        "batch_size": batch,
        "train_freq": max(1, period // envs),
        "gradient_steps": max(1, envs // period),
        "target_update_interval": 2000,
        "exploration_initial_eps": 0.01,
        "exploration_final_eps": 0.01,
    }


def sb3_dqn(envs, batch, period, steps, threads, game=None, subprocesses=False, device="cpu"):
    from stable_baselines3 import DQN

    model = DQN(
        "CnnPolicy" if game else "MlpPolicy",
        _sb3_envs(game, envs, threads, subprocesses),
        policy_kwargs={} if game else {"net_arch": [120, 84]},
        device=device,
        **_replay_settings(envs, batch, period),
    )
    return _steady(model, 512 + 2 * max(period, 2 * envs), steps)


def sb3_qr_dqn(envs, batch, period, steps, threads, quantiles, game=None, subprocesses=False):
    from sb3_contrib import QRDQN

    model = QRDQN(
        "CnnPolicy" if game else "MlpPolicy",
        _sb3_envs(game, envs, threads, subprocesses),
        policy_kwargs={"n_quantiles": quantiles} | ({} if game else {"net_arch": [120, 84]}),
        device="cpu",
        **_replay_settings(envs, batch, period),
    )
    return _steady(model, 512 + 2 * max(period, 2 * envs), steps)


def purejaxrl_dqn(seeds, envs, batch, period, steps):
    """PureJaxRL's own DQN on CartPole, after compiling. Its network is a 120-84 MLP."""
    import jax

    jax.tree_map = jax.tree.map  # It calls the name that JAX has since dropped.
    config = {
        "ENV_NAME": "CartPole-v1",
        "NUM_ENVS": envs,
        "TOTAL_TIMESTEPS": steps,
        "BUFFER_SIZE": 50_000,
        "BUFFER_BATCH_SIZE": batch,
        "LEARNING_STARTS": 512,
        "TRAINING_INTERVAL": period,
        "TARGET_UPDATE_INTERVAL": 2000,
        "EPSILON_START": 0.01,
        "EPSILON_FINISH": 0.01,
        "EPSILON_ANNEAL_TIME": 1,
        "LR": 2.5e-4,
        "GAMMA": 0.99,
        "TAU": 1.0,
    }
    train = runpy.run_path(f"{PUREJAXRL}/purejaxrl/dqn.py")["make_train"](config)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    compiled = jax.jit(jax.vmap(train)).lower(keys).compile()
    started = time.perf_counter()
    updates = jax.block_until_ready(compiled(keys))["metrics"]["updates"][:, -1]
    seconds = time.perf_counter() - started
    if (updates != steps // period - 512 // period).any():  # It makes one a round at most.
        sys.exit(f"PureJaxRL made {updates} updates, not one every {period} steps.")
    return seeds * steps / seconds


def torch_pqn(game, envs, length, epochs, minibatches, rollouts, threads, device="cpu"):
    """PQN as a single script writes it: stock layers and Adam, on the emulator that we use."""
    import torch
    from ale_py.vector_env import AtariVectorEnv
    from torch import nn

    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    games = AtariVectorEnv(
        game, envs, repeat_action_probability=0.25, use_fire_reset=False, autoreset_mode="SameStep"
    )
    actions, layers = games.single_action_space.n, []
    for *shape, side in ((4, 32, 8, 4, 20), (32, 64, 4, 2, 9), (64, 64, 3, 1, 7)):
        layers += [nn.Conv2d(*shape), nn.LayerNorm([shape[1], side, side]), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(3136, 512), nn.LayerNorm(512), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Linear(512, actions)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 2.5e-4)
    screens = torch.zeros(length + 1, envs, 4, 84, 84, dtype=torch.uint8, device=device)
    screens[-1] = torch.from_numpy(games.reset(seed=0)[0])
    best, taken, targets, discounts = torch.zeros(4, length + 1, envs, device=device)
    for rollout in range(rollouts + 1):
        if rollout == 1:
            started = time.perf_counter()
        screens[0] = screens[-1]
        for step in range(length + 1):
            with torch.no_grad():
                best[step], greedy = network(screens[step] / 255).max(1)
            if step < length:
                explores = torch.rand(envs, device=device) < 0.01
                taken[step] = chosen = greedy.where(~explores, torch.randint_like(greedy, actions))
                seen, rewards, over, cut, _ = games.step(chosen.cpu().numpy())
                screens[step + 1], targets[step] = torch.from_numpy(seen), torch.from_numpy(rewards)
                discounts[step] = 0.99 * torch.from_numpy(~(over | cut))
        targets[length] = best[length]
        for step in reversed(range(length)):
            targets[step] += discounts[step] * best[step + 1].lerp(targets[step + 1], 0.65)
        for _ in range(epochs):
            for rows in torch.randperm(length * envs, device=device).chunk(minibatches):
                values = network(screens.flatten(0, 1)[rows] / 255)
                values = values.gather(1, taken.flatten()[rows, None].long())[:, 0]
                optimizer.zero_grad()
                nn.functional.mse_loss(values, targets.flatten()[rows]).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 10)
                optimizer.step()
    network[-1].bias.sum().item()  # A GPU has to finish first.
    return rollouts * length * envs / (time.perf_counter() - started)


def sb3_a2c(envs, steps, threads, game=None, subprocesses=False):
    """One torso under both heads, as ours has."""
    import torch
    from stable_baselines3 import A2C
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp

    class Shared(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 84)
            self.layers = torch.nn.Sequential(*create_mlp(4, 0, [120, 84]))

        def forward(self, observations):
            return self.layers(observations)

    model = A2C(
        "CnnPolicy" if game else "MlpPolicy",
        _sb3_envs(game, envs, threads, subprocesses),
        policy_kwargs={} if game else {"features_extractor_class": Shared, "net_arch": []},
        n_steps=5,
        use_rms_prop=False,
        device="cpu",
    )
    return _steady(model, 20 * envs, steps)


def gymnasium_loop(method, episodes):
    """Epsilon-greedy learning on the 8x8 lake, as textbooks write it."""
    env = gymnasium.make("FrozenLake8x8-v1", max_episode_steps=500)
    values, visits, steps = np.zeros((64, 4)), np.zeros((64, 4)), 0
    started = time.perf_counter()
    for episode in range(episodes):
        state, over, trail = env.reset()[0], False, []
        while not over:
            explores = random.random() < 1 - 0.95 * episode / episodes
            action = random.randrange(4) if explores else int(values[state].argmax())
            reached, reward, terminated, truncated, _ = env.step(action)
            if method == "q_learning":
                target = reward + 0.99 * values[reached].max() * (not terminated)
                values[state, action] += 0.1 * (target - values[state, action])
            else:
                trail.append(((state, action), reward))
            state, over, steps = reached, terminated or truncated, steps + 1
        following, first_returns = 0.0, {}
        for pair, reward in reversed(trail):
            first_returns[pair] = following = following + reward
        for pair, following in first_returns.items():
            visits[pair] += 1
            values[pair] += (following - values[pair]) / visits[pair]
    return steps / (time.perf_counter() - started)


def emulators(game, envs, steps):
    from ale_py.vector_env import AtariVectorEnv

    games = AtariVectorEnv(
        game, envs, stack_num=1, repeat_action_probability=0.25, use_fire_reset=False
    )
    games.reset(seed=0)
    moves = np.random.default_rng(0).integers(
        games.single_action_space.n, size=(steps // envs, envs)
    )
    started = time.perf_counter()
    for actions in moves:
        games.step(actions)
    return moves.size / (time.perf_counter() - started)


def arithmetic():
    """Floating-point operations in large matrix products, on all cores, at their best."""
    import torch

    bf16 = torch.cpu._is_avx512_bf16_supported()
    matrix, times = torch.randn(2048, 2048, dtype=torch.bfloat16 if bf16 else torch.float32), []
    for _ in range(8):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(times)


if __name__ == "__main__":
    if sys.argv[1] == "purejaxrl_dqn" and JAX_PYTHON:
        del os.environ["PUREJAXRL_PYTHON"]
        os.execv(JAX_PYTHON, [JAX_PYTHON, "-m", "benchmarks.peers", *sys.argv[1:]])
    print(globals()[sys.argv[1]](**json.loads(sys.argv[2])))
