import numpy as np
import pytest
import torch
from helpers import TINY, toy, trained, trainer

from rl_sweeps.tabular import replay as tabular


def filled(steps, overrides=""):
    """Its ready slots are 0 to steps - 1."""
    sizes = f"steps={steps} num_envs=1 algo.learning_starts=1e6 algo.batch_size=2000"
    return trained(
        f"{toy('Counting')} {TINY} buffer=per buffer.capacity={steps + 1} {sizes} {overrides}"
    )


def test_draws_follow_priority_to_the_alpha_here_and_in_the_table():
    errors = torch.arange(33.0)[None] ** 2
    masses = (errors[0].double().numpy() + 0.25) ** 0.5
    sampler = filled(33, "buffer.alpha=0.5 buffer.eps=0.25 buffer.beta=0.3").sampler
    sampler.reprioritize(torch.arange(33)[None], errors)
    sampler.schedule(0)
    table, stream = tabular.empty_replay(33, 2000, True), np.zeros(1, np.uint64)
    for slot, mass in enumerate(masses):
        tabular.set_mass(table, slot, mass)

    def from_table():
        tabular.draw_batch(table, 0.3, stream)
        return table.drawn, table.weights

    for draw in (lambda: [part[0].numpy() for part in sampler.sample()], from_table):
        counts = np.zeros(33)
        for _ in range(50):
            slots, weights = draw()
            counts += np.bincount(slots, minlength=33)
            expected = (33 * masses[slots] / masses.sum()) ** -0.3
            np.testing.assert_allclose(weights, expected / expected.max(), rtol=1e-5)
        expected = masses / masses.sum() * counts.sum()
        assert (abs(counts - expected) < 4 * np.sqrt(expected)).all()


def test_a_new_step_gets_the_largest_priority_with_alpha_applied_once():
    learner = filled(20, "buffer.alpha=0.5 buffer.capacity=100")
    learner.sampler.reprioritize(torch.tensor([[3]]), torch.tensor([[16.0]]))
    learner.sampler.reprioritize(torch.tensor([[3]]), torch.tensor([[1.0]]))
    learner.advance(21)
    assert learner.sampler.slot_masses[0, 19:22].tolist() == pytest.approx([1, 4, 0])


def test_sums_hold_after_a_hundred_thousand_changes():
    sampler, generator = filled(40).sampler, torch.Generator().manual_seed(0)
    for _ in range(5000):
        slots = torch.randint(40, (1, 20), generator=generator)
        sampler.reprioritize(slots, 10 ** (12 * torch.rand(1, 20, generator=generator) - 6))
    sampler.reprioritize(torch.arange(40)[None], torch.zeros(1, 40))
    top = sampler._masses._totals[0, sampler._masses._levels[-1][0] :]
    assert top.sum().item() == pytest.approx(40 * 1e-6**0.6, rel=1e-5)


def test_only_ready_slots_have_mass_as_the_ring_wraps():
    learner = trainer(f"{TINY} buffer=per buffer.n_step=3 network.frame_stack=2 steps=900")
    for steps in range(20, 900, 20):
        learner.advance(steps)
        ready = learner.store._ledger.links[0, :, 2] > 0
        assert ((learner.sampler.slot_masses[0, : len(ready)] > 0).numpy() == ready).all()


def test_beta_anneals_in_agent_steps():
    learner = trainer(f"{TINY} buffer=per buffer.beta_steps=400")
    learner.advance(200)
    assert learner.sampler.metrics() == {"per_beta": pytest.approx(0.7)}


@pytest.mark.parametrize("network", ["plain", "recurrent"])
def test_an_item_of_weight_zero_has_no_gradient(network):
    def gradient(second_slot, second_weight):
        learner = trained(
            f"{TINY} algo.learning_starts=1e6 algo.max_grad_norm=null network={network}"
        )
        slots = learner.store.ready_slots(torch.tensor([[0.2, 0.2]]))
        batch = learner._parts.reader.read(learner.store, slots)
        other = batch._replace(returns=batch.returns + torch.tensor([0, second_slot]))
        learner._parts.reader.read = lambda *_: other
        learner.sampler.sample = lambda: (slots, torch.tensor([[1.0, second_weight]]))
        learner._learn()
        return learner.optimizer._gradient

    assert torch.equal(gradient(0, 0.0), gradient(50, 0.0))
    assert not torch.equal(gradient(0, 0.5), gradient(50, 0.5))


@pytest.mark.parametrize("network", ["plain", "recurrent"])
def test_nan_priorities_draw_no_slot_outside_the_store(network):
    learner = trainer(f"{TINY} buffer=per buffer.capacity=170 network={network}", [0, 1])
    learner.advance(100)
    learner.agent.weights.flat[1] = torch.nan
    learner.advance(240)
    assert learner.diverged() == [1]
    assert learner.sampler.sample()[0].max() < learner.store.slots
