"""Carrying out a tracking experiment: compile, train, tune if asked, and run whatever is not saved."""

import functools
import json
import threading
from collections.abc import Hashable, Iterator

from tqdm.auto import tqdm

from outlierbench.errors import InputError
from outlierbench.experiments.comparison import Comparison
from outlierbench.experiments.memory import NOTHING, Memory
from outlierbench.experiments.metrics import Score, compile_tally
from outlierbench.experiments.runner import Trial, run_trials, trials_of
from outlierbench.experiments.team import Team
from outlierbench.experiments.tracking import Cell, TrackingScenario
from outlierbench.experiments.tuning import free_ranges, tune
from outlierbench.filters.base import Choice
from outlierbench.progress import progress_bar
from outlierbench.threads import in_order, interruptibly

MAX_CURVE_POINTS = 50_000_000
"""Cells times filters times steps."""


def check_size(scenario: TrackingScenario) -> None:
    """Refuse sizes that are each within their limit but together too much to hold."""
    if (points := sum(cell.settings.steps * len(cell.choices) for cell in scenario.cells)) > MAX_CURVE_POINTS:
        raise InputError(f"cells × filters × steps: {points:,}; the limit is {MAX_CURVE_POINTS:,}")
    for cell in scenario.cells:
        trials_of(cell, cell.choices, cell.settings.runs)


def _prepare(wanted: list[tuple[Cell, Choice]], team: Team) -> None:
    """Compile each combination of parts once. A cluster's workers compile for themselves."""
    interruptibly(compile_tally)
    kinds = {(cell.model.part, cell.world.noise.part, choice.part): (cell, choice) for cell, choice in wanted}
    for cell, choice in kinds.values() if team is team.local else ():
        interruptibly(Trial(cell, [choice], cell.settings.runs).prepare)


def _train(wanted: list[tuple[Cell, Choice]], threads: int, progress: bool | None) -> None:
    """Do the filters' trainings side by side, each once. An error or Ctrl-C stops them all."""
    trainings: dict[Hashable, Iterator[None]] = {}
    for cell, choice in wanted:
        if not choice.part.uses_model:
            trainings |= interruptibly(functools.partial(choice.part.trainings, cell.model, choice.arguments, progress))
    stop = threading.Event()

    def work(training: Iterator[None]) -> None:
        try:
            while not stop.is_set():
                next(training)
        except StopIteration:
            return
        except BaseException:
            stop.set()
            raise

    try:
        list(in_order(work, trainings.values(), threads, len(trainings)))
    finally:
        stop.set()


def _teams(team: Team) -> list[tuple[Team, bool]]:
    """Each team, and whether its filters use the model. Those that learn stay here, where their networks are."""
    return [(team, True), (team.local, False)]


def _tuned(scenario: TrackingScenario, team: Team, memory: Memory, bar: tqdm) -> TrackingScenario:
    """`scenario` with the chosen constants in place of the request to tune."""
    pairs = {
        ("tuning", index, choice.label): (cell, choice)
        for index, cell in enumerate(scenario.cells)
        for choice in cell.choices
        if free_ranges(cell, choice, scenario.tuning)
    }
    found = {place: json.loads(saved["constants"].item()) for place in pairs if (saved := memory.recall(place))}
    bar.total += (len(pairs) - len(found)) * scenario.tuning.budget * scenario.tuning.runs
    _prepare([pair for place, pair in pairs.items() if place not in found], team)
    bar.set_description(f"{scenario.name}: tuning")
    for crew, uses_model in _teams(team):
        places = [key for key, pair in pairs.items() if key not in found and pair[1].part.uses_model == uses_model]
        for position, constants in tune([pairs[place] for place in places], scenario.tuning, crew, bar.update):
            memory.keep(places[position], {"constants": json.dumps(constants)})
            found[places[position]] = constants
    tuned = [{"filter": place[2], "cell": cell.point, "constants": found[place]} for place, (cell, _) in pairs.items()]
    return scenario.with_overrides({"tune": False, "tuned": tuned})


def _scores(
    scenario: TrackingScenario, team: Team, memory: Memory, bar: tqdm, progress: bool | None
) -> list[dict[str, Score]]:
    found: dict[tuple[int, str], Score] = {}
    missing: dict[int, list[Choice]] = {}
    for index, cell in enumerate(scenario.cells):
        for choice in cell.choices:
            if saved := memory.recall(("score", index, choice.label), cell.tuned[choice.label]):
                found[index, choice.label] = Score.from_arrays(saved, cell.model.groups)
                bar.total -= cell.settings.runs
            else:
                missing.setdefault(index, []).append(choice)
    memory.tell()
    wanted = [(scenario.cells[index], choice) for index, choices in missing.items() for choice in choices]
    _prepare(wanted, team)
    bar.set_description(scenario.name)
    _train(wanted, team.local.threads, progress)
    for crew, uses_model in _teams(team):
        trials, places = [], []
        for index, choices in missing.items():
            cell, own = scenario.cells[index], [choice for choice in choices if choice.part.uses_model == uses_model]
            trials += trials_of(cell, own, cell.settings.runs)
            places += [(index, choice.label) for choice in own]
        for (index, label), score in zip(places, run_trials(trials, crew, bar.update), strict=True):
            memory.keep(("score", index, label), score.to_arrays(), scenario.cells[index].tuned[label])
            found[index, label] = score
    return [
        {each.label: found[index, each.label] for each in cell.choices} for index, cell in enumerate(scenario.cells)
    ]


def compare(scenario: TrackingScenario, team: Team, progress: bool | None, memory: Memory = NOTHING) -> Comparison:
    """Run `scenario`. After tuning, the result's scenario holds the chosen constants in place of the request."""
    total = sum(cell.settings.runs * len(cell.choices) for cell in scenario.cells)
    with progress_bar(progress, f"{scenario.name}: compiling", total, unit="run", unit_scale=True) as bar:
        if scenario.settings.tune:
            scenario = _tuned(scenario, team, memory, bar)
        return Comparison(scenario, _scores(scenario, team, memory, bar, progress))
