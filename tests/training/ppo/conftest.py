import pytest

from tests.training.ppo.reference import build_trainer


@pytest.fixture
def make_ppo(miniature, tmp_path, monkeypatch):
    """Builds the PPO trainer on the miniature. Other keywords go to its config."""
    monkeypatch.setattr("rlvr_entropy.report.page.write_report", lambda *_: None)  # the CLI's tests draw it
    return lambda name="run", **fields: build_trainer(miniature, tmp_path / name, **fields)
