import sys

import matplotlib
import pytest

from outlierbench.cli import main
from outlierbench.filters.base import FILTERS
from outlierbench.models.noise import NOISE_LAWS
from outlierbench.models.system import MODELS

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder, and the parts that it registers go with it."""
    monkeypatch.chdir(tmp_path)
    for registry in (FILTERS, NOISE_LAWS, MODELS):
        monkeypatch.setattr(registry, "_items", dict(registry._items))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command line; gives its status, its output and its messages."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["outlierbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run
