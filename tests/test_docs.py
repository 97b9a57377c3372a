import re
from pathlib import Path

import pytest

import outlierbench as ob

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/filters.md", "docs/extending.md"])
def test_python_examples_run(page, capsys):
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})
    assert capsys.readouterr().out


def test_scenario_examples_load():
    for block, model in zip(blocks("docs/scenarios.md", "toml"), ["coordinated-turn", "linear"], strict=True):
        Path("example.toml").write_text(block, encoding="utf-8")
        assert ob.load("example.toml").model.name == model
