"""Running one filter over measurements, on all cores."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from outlierbench.errors import InputError
from outlierbench.filters.base import Batch, Choice, filter_key, worker_of
from outlierbench.models.arrays import as_floats
from outlierbench.models.clock import Clock, make_clock
from outlierbench.models.model import Model
from outlierbench.models.noise import Noise
from outlierbench.models.simulation import MAX_FLOATS, split_runs
from outlierbench.models.world import World
from outlierbench.threads import share, thread_count


@dataclass(frozen=True)
class Track:
    """A filter's estimates after each measurement. For a single track there is no `runs` axis."""

    mean: np.ndarray
    """(runs, steps, n)"""
    cov: np.ndarray | None
    """(runs, steps, n, n); None if not asked for, NaN once a run has failed."""
    weight: np.ndarray
    """(runs, steps, m): 1 is a plain update, below 0.5 counts as rejected, NaN is a missing reading."""
    failed: np.ndarray
    """(runs,) booleans. A failed run's mean coasts on from its last valid state."""


def _as_runs(values: Any, m: int) -> tuple[np.ndarray, bool]:
    """`values` as (runs, steps, m), and whether they were a single track."""
    array = np.require(as_floats(values, "measurements"), requirements="A")
    if array.ndim == 1 and m == 1:
        array = array[:, None]
    if array.ndim not in (2, 3) or array.shape[-1] != m or array.size == 0:
        raise InputError(
            f"measurements: expected shape (runs, steps, {m}) or (steps, {m}), not empty; got {array.shape}"
        )
    return (array[None], True) if array.ndim == 2 else (array, False)


def filter_runs(
    model: Model,
    choice: Choice,
    clock: Clock,
    measurements: np.ndarray,
    outliers: np.ndarray | None = None,
    *,
    cov: bool,
    threads: int,
    seed: int = 1,
) -> Track:
    """Filter `measurements` (runs, steps, m). Only a reference is given `outliers`, as floats of that shape."""
    runs, steps, m = measurements.shape
    if runs * steps * (model.n + cov * model.n**2 + m) > MAX_FLOATS:
        raise InputError(
            f"measurements: {runs * steps:,} steps are too many to return at once; split the runs or set cov=False"
        )
    arrays = {
        "measurements": measurements,
        "outliers": measurements[:, :, :0] if outliers is None else outliers,
        "means": np.empty((runs, steps, model.n)),
        "covs": np.empty((runs, steps, model.n**2 if cov else 0)),
        "weights": np.empty((runs, steps, m)),
        "failed": np.empty((runs, 1, 1)),
    }
    key = filter_key(seed)

    def work(some: slice) -> None:
        part = {name: array[some] for name, array in arrays.items()}
        worker_of(model, choice)(Batch(clock=clock, key=key, first_run=some.start, **part))

    share(work, split_runs(runs, steps, threads, choice.part.runs_together), threads if choice.part.is_compiled else 1)
    covs = arrays["covs"].reshape(runs, steps, model.n, model.n) if cov else None
    return Track(arrays["means"], covs, arrays["weights"], arrays["failed"].ravel() > 0)


def _labels(outliers: Any, shape: tuple[int, ...], is_single: bool, label: str) -> np.ndarray:
    if outliers is None:
        raise InputError(f"filter '{label}' is a reference and needs the true labels: pass outliers=")
    labels = as_floats(outliers, "outliers")[None] if is_single else as_floats(outliers, "outliers")
    if labels.shape not in (shape, shape[:2]):
        raise InputError(
            f"outliers: expected shape {shape[is_single:]} or {shape[is_single:2]}, got {np.shape(outliers)}"
        )
    return np.broadcast_to((labels != 0).astype(float).reshape(*shape[:2], -1), shape)


def estimate(
    model: Model,
    measurements: Any,
    filter: str = "od-ckf",
    *,
    cov: bool = True,
    times: Any = None,
    inputs: Any = None,
    sensors: Any = None,
    x0: Any = None,
    p0: Any = None,
    outliers: Any = None,
    noise: Noise | None = None,
    seed: int = 1,
    jobs: int | None = None,
) -> Track:
    """Run `filter`, as in "od-ckf:iterations=5", over `measurements` (runs, steps, m) or (steps, m).

    Measurements are in the model's units, angles in rad, and NaN means missing. Each follows one prediction.
    `cov=False` skips the covariances. All runs share `times` (steps,), `inputs` (steps, k) and
    `sensors` (steps, s), and the prior `x0` (n,), `p0` (n, n), which lies one `model.dt` before the first time.
    A reference or trained filter needs the true `outliers` or the true `noise`, such as `scenario.noise`.
    `seed` is for filters that draw random numbers.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"model: expected a Model, such as scenario.model or Model('coordinated-turn'); got {model!r:.80}"
        )
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed: expected a whole number from 0, got {seed!r}")
    prior = {key: value for key, value in (("x0", x0), ("p0", p0)) if value is not None}
    model = model.replace(**prior) if prior else model
    choice, (runs, is_single) = (
        Choice.of(filter, model, world=noise and World(model, noise)),
        _as_runs(measurements, model.m),
    )
    labels = (
        _labels(outliers, runs.shape, is_single, filter) if choice.part.reference and not choice.knowledge else None
    )
    clock = make_clock(model, runs.shape[1], times, inputs, sensors)
    track = filter_runs(model, choice, clock, runs, labels, cov=bool(cov), threads=thread_count(jobs), seed=int(seed))
    if is_single:
        return Track(track.mean[0], None if track.cov is None else track.cov[0], track.weight[0], track.failed[0])
    return track
