import subprocess
import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import TINY, TINY_ATARI, train_here, trainer
from safetensors.numpy import load_file, save_file
from table_envs import SPACES

from rl_sweeps import UserError
from rl_sweeps.runs.export import export
from rl_sweeps.runs.playback import load_policy

BRIEF = "steps=8 num_envs=2 network.hidden=[8,8] capture=false"
TABLE = "algo=q_learning episodes=20"
STRICT = "env=gym env.id=odd_envs:Strict-v0"


def seeing(space, takes="offset"):
    return f"env=gym env.id=table_envs:Random-v0 env.kwargs={{sees:{space},takes:{takes}}}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folders = {}

    def trained_once(overrides):
        if overrides not in folders:
            output = tmp_path_factory.mktemp("run")
            (folders[overrides],) = train_here(f"{overrides} log.rows=1 eval.episodes=0", output)
            assert folders[overrides].is_finished(), folders[overrides].result()["error"]
        return folders[overrides]

    return trained_once


def vector_env(folder, count):
    return gymnasium.vector.SyncVectorEnv([folder.config().env.make] * count)


@pytest.mark.parametrize("wrong", [0.5, [0, 0, 0], np.zeros((2, 3)), [np.nan] * 4, "abcd", None])
def test_an_observation_outside_the_space_is_refused(wrong, run):
    with pytest.raises(UserError, match="does not fit CartPole-v1's observation space"):
        load_policy(run(TINY))(wrong)


@pytest.mark.parametrize("wrong", [-1, 0, 12, 10.5])
def test_a_table_refuses_a_state_that_it_lacks(wrong, run):
    with pytest.raises(UserError, match="does not fit"):
        load_policy(run(f"{TABLE} {seeing('offset')}"))(wrong)


OWN_TERMS = {
    "offset": f"{TABLE} {seeing('offset')}",
    "hand": f"{TABLE} {seeing('hand', 'dials')}",
    "masked table": f"{TABLE} {STRICT} env.kwargs.discrete=true",
    "dials": f"{BRIEF} {seeing('dials', 'switches')}",
    "matrix": f"{BRIEF} {seeing('matrix', 'hand')}",
    "planes": f"{BRIEF} {seeing('planes')}",
    "grey": f"{BRIEF} {seeing('grey')}",
    "fields": f"{BRIEF} {seeing('fields')}",
    "mixed": f"{BRIEF} {seeing('mixed')} network.frame_stack=2",
    "masked": f"{BRIEF} {STRICT} algo=a2c",
}


@pytest.mark.parametrize("overrides", OWN_TERMS.values(), ids=OWN_TERMS)
def test_a_policy_plays_its_env_alone_and_in_a_batch(overrides, run):
    folder = run(overrides)
    env, envs = folder.config().env.make(), vector_env(folder, 3)
    alone, together = load_policy(folder), load_policy(folder)
    one, batch = env.reset(seed=2), envs.reset(seed=0)
    for _ in range(4):
        values = together.action_values(*batch)
        assert values.shape == (3, len(alone.actions))
        np.testing.assert_allclose(alone.action_values(*one), values[2], atol=1e-6)
        action, actions = alone(*one), together(*batch)
        assert action in env.action_space and actions in envs.action_space
        one, batch = env.step(action)[::4], envs.step(actions)[::4]


@pytest.mark.parametrize(
    ("overrides", "encode"),
    [
        (OWN_TERMS["hand"], lambda hand: (hand[0] - 1) * 8 + hand[1] * 2 + hand[2]),
        (OWN_TERMS["matrix"], np.ravel),
        (OWN_TERMS["planes"], lambda planes: np.moveaxis(planes, 2, 0)),
        (OWN_TERMS["grey"], lambda grey: grey[None]),
        (OWN_TERMS["fields"], lambda fields: gymnasium.spaces.flatten(SPACES["fields"], fields)),
    ],
)
def test_an_index_a_flat_vector_and_channels_first_are_still_understood(overrides, encode, run):
    policy, seen = load_policy(run(overrides)), run(overrides).config().env.make().reset(seed=1)[0]
    assert policy.action_values(encode(seen)).tolist() == policy.action_values(seen).tolist()


def test_memory_is_the_trained_networks_and_each_env_has_its_own(run):
    overrides = f"{TINY} network=recurrent network.frame_stack=3"
    policy, learner = load_policy(run(overrides)), trainer(overrides)
    learner.start_from(load_file(run(overrides) / "policy.safetensors"))
    actor = learner.agent.actor(2, 0.0)
    values = actor.keep(learner.agent.scores, (2,))
    for step, seen in enumerate(np.random.default_rng(0).normal(size=(6, 2, 4)).astype("f")):
        is_first = np.array([step == 0, step in (0, 3)])
        policy.reset(is_first)
        actions = actor(seen[None], is_first[None])
        np.testing.assert_allclose(policy.action_values(seen), values[0], atol=1e-5)
        assert policy(seen).tolist() == actions[0].tolist()
    with pytest.raises(UserError, match="remembers the episodes of 2 envs"):
        policy(seen[0])
    policy.reset()
    assert policy(seen[0]) in (0, 1)


def test_without_a_mask_a_table_uses_the_one_that_it_saw_and_a_network_warns(run):
    table, network = (
        load_policy(run(OWN_TERMS["masked table"])),
        load_policy(run(OWN_TERMS["masked"])),
    )
    assert np.isfinite(table.action_values(2)).tolist() == [False, False, True, True]
    assert table(2, {"action_mask": [1, 0, 0, 0]}) == 10
    with pytest.warns(UserWarning, match="trained with action masks"):
        network([0.0])
    with pytest.raises(UserError, match="a batch of 2"):
        network([[0.0], [1.0]], {"action_mask": [[1, 1, 0, 0]]})


def test_a_policy_gradient_samples_unless_it_is_loaded_greedy(run):
    folder, seen = (
        run(OWN_TERMS["masked"]),
        (np.zeros((40, 1)), [{"action_mask": [0, 1, 1, 0]}] * 40),
    )
    assert set(load_policy(folder)(*seen)) == {11, 12}
    assert len(set(load_policy(folder, greedy=True)(*seen))) == 1


def test_a_plan_has_action_values_even_if_it_was_saved_without(tmp_path):
    (folder,) = train_here("algo=value_iteration env.slippery=false algo.gamma=0.9", tmp_path)
    arrays = load_file(folder / "policy.safetensors")
    del arrays["action_values"]
    save_file(arrays, folder / "policy.safetensors")
    assert load_policy(folder).action_values(14) == pytest.approx([0.81, 0.9, 1, 0.81])
    assert load_policy(folder)(np.arange(16)).tolist() == folder.result()["policy"]
    save_file({name: array[:4] for name, array in arrays.items()}, folder / "policy.safetensors")
    with pytest.raises(UserError, match="no table for 16 states"):
        load_policy(folder)


def batches(folder, count):
    """Observations and infos along episodes."""
    if folder.config().env.kind == "atari":
        envs = folder.config().env.build(np.arange(count, dtype=np.uint64)[None])
        for step in range(60):
            screens = envs.step(np.full((1, count), step % 6)).observations[0]
            yield from [(screens.copy(), {})] * (step % 10 == 0)
        return
    envs, policy = vector_env(folder, count), load_policy(folder)
    seen = envs.reset(seed=0)
    for _ in range(6):
        yield seen
        seen = envs.step(policy(*seen))[::4]


def entry(observation, name):
    for key in name.split(".")[1:]:
        observation = observation[int(key) if key.isdigit() else key]
    return np.stack(observation, 1) if isinstance(observation, tuple) else observation


EXPORTED = {
    "plain": TINY,
    "rainbow": f"{TINY} variant=rainbow exploration.noise_in_eval=true",
    "recurrent": f"{TINY} network=recurrent",
    "iqn": f"{TINY} algo=iqn network.layer_norm=true",
    "atari": TINY_ATARI,
    "minatar": f"{BRIEF} env=minatar env.game=breakout",
    "impala": f"{BRIEF} {seeing('planes')} network.torso=impala",
} | {
    name: OWN_TERMS[name] for name in ("hand", "masked table", "dials", "fields", "mixed", "masked")
}


@pytest.mark.slow
@pytest.mark.parametrize("overrides", EXPORTED.values(), ids=EXPORTED)
def test_an_exported_policy_acts_in_onnxruntime_as_ours_does(overrides, run, tmp_path):
    folder = run(overrides)
    export(folder, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    for count in (1, 4):
        policy, memory = load_policy(folder, greedy=True), {}
        for observation, info in batches(folder, count):
            inputs = {}
            for each in session.get_inputs():
                if each.name.startswith("observation"):
                    inputs[each.name] = entry(observation, each.name)
                elif each.name == "action_mask":
                    inputs[each.name] = info[each.name].astype(bool)
                else:
                    dtype = each.type.removeprefix("tensor(")[:-1].replace("float", "float32")
                    blank = np.zeros((count, *each.shape[1:]), dtype)
                    inputs[each.name] = memory.get(f"next_{each.name}", blank)
            names = [each.name for each in session.get_outputs()]
            memory = dict(zip(names, session.run(None, inputs), strict=True))
            ours = policy.action_values(observation, info)
            np.testing.assert_allclose(memory["values"], ours, rtol=1e-4, atol=1e-5)
            assert memory["action"].tolist() == entry(policy(observation, info), "").tolist()


def test_a_torch_program_has_the_scale_and_hands_its_memory_on(run, tmp_path):
    folder = run(f"{TINY} network=recurrent network.frame_stack=3")
    said = export(folder, tmp_path / "policy.pt2")
    assert "observation float32[env, 4], frames float32[env, 2, 4], memory float32[env, 32]" in said
    program, policy = torch.export.load(tmp_path / "policy.pt2").module(), load_policy(folder)
    memory = torch.zeros(1, 2, 4), torch.zeros(1, 32)
    for seen in torch.randn(5, 1, 4, generator=torch.Generator().manual_seed(0)):
        action, values, *memory = program(seen, *memory)
        np.testing.assert_allclose(values, policy.action_values(seen), atol=1e-5)
        assert action.tolist() == policy(seen).tolist()
    with pytest.raises(UserError, match=r"\.onnx or \.pt2"):
        export(folder, tmp_path / "policy.pt")


@pytest.mark.slow
def test_a_torch_program_needs_nothing_of_ours(run, tmp_path):
    export(run(TINY_ATARI), tmp_path / "policy.pt2")
    script = """
import sys, torch
sys.modules["rl_sweeps"] = None
screens = torch.zeros(2, 4, 1, 84, 84, dtype=torch.uint8)
print(torch.export.load("policy.pt2").module()(screens[:, 0], screens[:, 1:])[0].tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str(
        load_policy(run(TINY_ATARI), True)(np.zeros((2, 1, 84, 84))).tolist()
    )
