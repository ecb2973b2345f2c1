"""CartPole, Acrobot and MountainCar as compiled kernels, with Gymnasium's constants."""

import math

import numpy as np

from rl_sweeps.envs.base import EnvSpec, Step, VectorEnv
from rl_sweeps.kernels import kernel
from rl_sweeps.seeding import uniform

TASKS = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")
CARTPOLE, ACROBOT, MOUNTAIN_CAR = range(3)


@kernel
def _cartpole(state: np.ndarray, action: int) -> tuple[float, bool]:
    """Barto, Sutton and Anderson (1983), by Euler's method."""
    pole_mass, mass, half_length, seconds = 0.1, 1.1, 0.5, 0.02
    position, speed, angle, spin = state
    sin, cos = math.sin(angle), math.cos(angle)
    push = (20.0 * action - 10.0 + pole_mass * half_length * spin**2 * sin) / mass
    turning = (9.8 * sin - cos * push) / (half_length * (4 / 3 - pole_mass * cos**2 / mass))
    state[0] = position + seconds * speed
    state[1] = speed + seconds * (push - pole_mass * half_length * turning * cos / mass)
    state[2] = angle + seconds * spin
    state[3] = spin + seconds * turning
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > math.radians(12)


@kernel
def _acrobot_slope(state: np.ndarray, torque: float) -> np.ndarray:
    """Sutton and Barto's equations, for two links of unit mass, length and inertia."""
    shoulder, elbow, shoulder_spin, elbow_spin = state
    inertia = 3.5 + math.cos(elbow)
    coupling = 1.25 + 0.5 * math.cos(elbow)
    lower_weight = 4.9 * math.sin(shoulder + elbow)
    upper_load = lower_weight + 14.7 * math.sin(shoulder)
    upper_load -= math.sin(elbow) * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
    elbow_load = lower_weight + 0.5 * shoulder_spin**2 * math.sin(elbow)
    elbow_turning = torque + coupling / inertia * upper_load - elbow_load
    elbow_turning /= 1.25 - coupling**2 / inertia
    shoulder_turning = -(coupling * elbow_turning + upper_load) / inertia
    return np.array((shoulder_spin, elbow_spin, shoulder_turning, elbow_turning))


@kernel
def _acrobot(state: np.ndarray, action: int) -> tuple[float, bool]:
    seconds, torque = 0.2, action - 1.0
    slope, change = np.zeros(4), np.zeros(4)
    for ahead, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):  # Runge-Kutta
        slope = _acrobot_slope(state + ahead * seconds * slope, torque)
        change += weight * seconds / 6 * slope
    for joint, top_spin in enumerate((4 * math.pi, 9 * math.pi)):
        state[joint] = (state[joint] + change[joint] + math.pi) % (2 * math.pi) - math.pi
        state[2 + joint] = min(max(state[2 + joint] + change[2 + joint], -top_spin), top_spin)
    raised = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1
    return raised - 1.0, raised


@kernel
def _mountain_car(state: np.ndarray, action: int) -> tuple[float, bool]:
    """Moore (1990)."""
    speed = state[1] + 0.001 * (action - 1) - 0.0025 * math.cos(3 * state[0])
    speed = min(max(speed, -0.07), 0.07)
    state[0] = min(max(state[0] + speed, -1.2), 0.6)
    state[1] = 0.0 if state[0] == -1.2 and speed < 0 else speed
    return -1.0, state[0] >= 0.5 and state[1] >= 0


@kernel
def _observe(task: int, state: np.ndarray, observation: np.ndarray) -> None:
    if task == ACROBOT:
        for joint in range(2):
            observation[2 * joint] = math.cos(state[joint])
            observation[2 * joint + 1] = math.sin(state[joint])
            observation[4 + joint] = state[2 + joint]
    else:
        for index in range(len(observation)):
            observation[index] = state[index]


@kernel
def _reset(task: int, state: np.ndarray, streams: np.ndarray, env: int) -> None:
    if task == MOUNTAIN_CAR:
        state[0], state[1] = -0.6 + 0.2 * uniform(streams, env), 0.0
    else:
        for index in range(4):
            state[index] = (0.1 if task == CARTPOLE else 0.2) * (uniform(streams, env) - 0.5)


@kernel
def _step(
    task: int,
    limit: int,
    states: np.ndarray,
    ages: np.ndarray,
    streams: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
    reached: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
) -> None:
    for run, env in np.ndindex(actions.shape):
        state, action = states[run, env], int(actions[run, env])
        if task == CARTPOLE:
            reward, over = _cartpole(state, action)
        elif task == ACROBOT:
            reward, over = _acrobot(state, action)
        else:
            reward, over = _mountain_car(state, action)
        ages[run, env] += 1
        rewards[run, env], terminated[run, env] = reward, over
        ended[run, env] = over or ages[run, env] >= limit
        _observe(task, state, reached[run, env])
        if ended[run, env]:
            ages[run, env] = 0
            _reset(task, state, streams[run], env)
        _observe(task, state, observations[run, env])


class ClassicEnvs(VectorEnv):
    def __init__(self, env_id: str, spec: EnvSpec, seeds: np.ndarray) -> None:
        task = TASKS.index(env_id)
        self.streams = seeds.copy()
        self.states = np.zeros((*seeds.shape, 4))
        self.ages = np.zeros(seeds.shape, np.int64)
        self.observations = np.zeros((*seeds.shape, *spec.shape), np.float32)
        self._arguments = (task, spec.max_episode_steps, self.states, self.ages, self.streams)
        self._step = Step.around(self.observations)
        for run, env in np.ndindex(seeds.shape):
            _reset(task, self.states[run, env], self.streams[run], env)
            _observe(task, self.states[run, env], self.observations[run, env])
        self.step(np.zeros((0, 0), np.int64))  # Compile now, outside the training time.

    def step(self, actions: np.ndarray) -> Step:
        _step(*self._arguments, actions, *self._step)
        return self._step
