import pytest

from rl_sweeps.report import write


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a report's time. This keeps each figure's recipe by its file's stem."""
    recipes = {}

    def note(draw, path, config):
        recipes[path.stem] = draw
        return "data:,", False

    monkeypatch.setattr(write, "_draw", note)
    return recipes
