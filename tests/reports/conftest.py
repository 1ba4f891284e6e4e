import pytest

from graphmarl.reports import document


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """The default results directory, in a new working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path / "results"


@pytest.fixture
def without_figures(monkeypatch):
    """Rendering takes most of a report's time."""
    for name in ("draw_curve_figures", "draw_aggregate_figures"):
        monkeypatch.setattr(document, name, lambda *_: [])
