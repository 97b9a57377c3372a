"""Each public function on a tiny input and on a large one."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import outlierbench as ob
from speed.logs import write_log
from speed.timing import print_table, seconds


def _calls(folder: Path, runs: int, steps: int, values: int, rows: int) -> dict:
    scenario, log = ob.load("radar", {"runs": runs, "steps": steps}), folder / "log.csv"
    model, measurements = scenario.model, ob.simulate(scenario).measurements
    tracks = [track[: steps - index % 2] for index, track in enumerate(measurements[:1000])]
    sweep = {"sweep.noise.ratio": np.linspace(0, 0.5, values), "sweep.model.q1": np.linspace(0.1, 1, values)}
    samples, result = np.random.default_rng(0).normal(size=(rows, 2)), ob.run(scenario, progress=False)
    write_log(log, rows)
    size, few, count = f"{runs:,} × {steps}", f"{len(tracks):,} × {steps}", f"{rows:,}"
    return {
        "load": (f"{values**2:,} cells", partial(ob.load, "radar", sweep)),
        "simulate": (size, partial(ob.simulate, scenario)),
        "estimate": (size, partial(ob.estimate, model, measurements)),
        "estimate, own lengths and starts": (few, partial(ob.estimate, model, tracks, start="measurements")),
        "run": (size, partial(ob.run, scenario, progress=False)),
        "Result.save": (size, partial(result.save, folder / "out", force=True)),
        "filter_file": (count, partial(ob.filter_file, log, "radar", ["od-ckf"])),
        "kde": (count, partial(ob.kde, samples)),
        "Density.mode": (count, ob.kde(samples).mode),
        "Density at points": (count, partial(ob.kde(samples), samples)),
    }


def measure() -> None:
    """Print the table."""
    rows: dict[str, list] = {}
    for sizes in ((2, 10, 1, 20), (50_000, 100, 100, 10**6)):
        with tempfile.TemporaryDirectory() as folder:
            for name, (size, call) in _calls(Path(folder), *sizes).items():
                rows.setdefault(name, [name]).extend([size, 1e3 * seconds(call, budget=0.3)])
    print_table("Functions", ("Function", "Tiny input", "ms", "Large input", "ms"), list(rows.values()))
