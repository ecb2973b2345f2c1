"""Each example in docs/extending.md trains as its first line says, recorded and in a pack."""

import re
import sys
from types import ModuleType

import pytest
from helpers import ROOT, TINY, digest, trained

PAGE = (ROOT / "docs/extending.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# part: (.*?)\n(.*?)```", PAGE, re.DOTALL))


def test_every_seam_has_an_example():
    assert {overrides.partition("=")[0] for overrides in EXAMPLES} == {
        *("bootstrap", "penalty", "metric", "hook", "target_update"),
        *("algo", "network", "exploration", "buffer"),
    }


@pytest.mark.parametrize("overrides", EXAMPLES)
def test_an_example_takes_effect(overrides, monkeypatch):
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    exec(EXAMPLES[overrides], vars(module))
    learner, plain = (
        trained(f"{TINY} {overrides.replace('__main__', 'example')}", [0, 1]),
        trained(TINY),
    )
    assert learner._learning.is_replayed and not learner.notes()
    if overrides.startswith("metric"):
        assert learner.take_metrics()[0]["action_gap"] > 0
    else:
        assert digest(learner) != digest(plain)
