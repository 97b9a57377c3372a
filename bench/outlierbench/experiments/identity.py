"""Names for what a scenario asks to have computed. Equal names mean equal settings and equal code of the user's."""

import functools
import hashlib
import inspect
from pathlib import Path
from typing import Any

from outlierbench import __version__
from outlierbench.experiments.density_scenario import DensityScenario
from outlierbench.experiments.environment import version_of
from outlierbench.experiments.scenario import Scenario
from outlierbench.experiments.tracking import Cell, TrackingScenario
from outlierbench.experiments.tuning import free_ranges
from outlierbench.experiments.user_code import UserCode
from outlierbench.lanes.cache import digest
from outlierbench.parts import Part


def users_parts(scenario: Scenario) -> list[Part]:
    """The parts that a run of `scenario` uses and the package does not define."""
    cells = scenario.cells if isinstance(scenario, TrackingScenario) else []
    named = [law for cell in cells for choice in cell.choices for law in choice.laws]
    return [part for part in dict.fromkeys([*scenario.parts(), *named]) if not part.is_built_in]


def _source_hash(part: Part) -> dict[str, str]:
    code = inspect.unwrap(part.function).__code__
    path = Path(code.co_filename)
    source = path.read_bytes() if path.is_file() else code.co_code + repr(code.co_consts).encode()
    return {"file": path.name, "sha256": hashlib.sha256(source).hexdigest()}


class Identity:
    """`names` maps ("score" or "tuning", a cell's index, a label) to a name. The `unstable` ones vouch for nothing."""

    def __init__(self, scenario: Scenario) -> None:
        self.names: dict[tuple[str, int, str], str] = {}
        self.unstable: set[str] = set()
        self.plugins = {part.name: _source_hash(part) for part in users_parts(scenario)}
        if isinstance(scenario, TrackingScenario):
            self._name_filters(scenario)
        elif isinstance(scenario, DensityScenario):
            self._name_estimators(scenario)

    @property
    def run(self) -> list[str]:
        """All the names. A run that has all those of another loses nothing of it."""
        return sorted(set(self.names.values()))

    def _add(self, place: tuple[str, int, str], settings: Any, code: list[UserCode]) -> None:
        self.names[place] = name = digest(__version__, place[0], settings, [each.digest for each in code])
        if not all(each.is_stable for each in code):
            self.unstable.add(name)

    def _name_estimators(self, scenario: DensityScenario) -> None:
        for index, cell in enumerate(scenario.cells):
            shared = [
                getattr(cell.settings, key) for key in ("measure", "seed", "runs", "samples", "bandwidth", "grid")
            ]
            shared += [cell.layout.given, sorted(cell.settings.mixture.items())]
            for label, arguments in cell.estimators.items():
                self._add(("score", index, label), (shared, arguments), [])

    def _name_filters(self, scenario: TrackingScenario) -> None:
        code_of, tuning = functools.cache(UserCode), scenario.tuning
        for index, cell in enumerate(scenario.cells):
            world = digest(_world_settings(cell))
            # What a user's model builds may come from a file, so it counts beside the model's code.
            built = [] if cell.model.part.is_built_in else [UserCode(cell.model.system, cell.world.model.system)]
            for choice in cell.choices:
                parts = cell.model.part, cell.world.noise.part, choice.part, *choice.laws
                code = built + [code_of(part) for part in parts if not part.is_built_in]
                torch = None if choice.part.uses_model else version_of("torch")
                settings: list[Any] = [world, choice.part.name, sorted(choice.settings.items()), torch]
                if scenario.settings.tune and (ranges := free_ranges(cell, choice, tuning)):
                    settings += [ranges, tuning.budget, tuning.runs, tuning.metric]
                    self._add(("tuning", index, choice.label), settings, code)
                scoring = cell.settings.runs, cell.settings.lost_distance
                self._add(("score", index, choice.label), (settings, scoring), code)


def _world_settings(cell: Cell) -> tuple[Any, ...]:
    world, noise = cell.world, cell.world.noise
    models = cell.model.name, cell.model.parameters, world.model.parameters
    truth = world.q_scale, world.r_scale, world.manoeuvres
    law = noise.name, noise.parameters, noise.bursts, noise.dropout
    return cell.settings.seed, cell.settings.steps, models, truth, law
