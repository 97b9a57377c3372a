"""Two estimators that any filter worth its cost must beat: one ignores the past, the other the readings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from outlierbench.errors import InputError
from outlierbench.filters.base import FILTERS
from outlierbench.lanes.callback import apply
from outlierbench.lanes.record import packs
from outlierbench.models.model import Model
from outlierbench.neural.course import Course
from outlierbench.neural.learner import Estimator, Learner
from outlierbench.neural.scaling import hold_last


def mean_curve(course: Course) -> Estimator:
    """The mean of many training runs, whatever is measured."""
    track = course.mean_track
    return lambda measurements: np.tile(track[: measurements.shape[1]], (len(measurements), 1, 1))


def raw(course: Course) -> Estimator:
    """The latest reading as the position, for models that measure just that. Other states are as in mean-curve."""
    position, mean = course.model.groups["pos"], mean_curve(course)

    def estimate(measurements: np.ndarray) -> np.ndarray:
        means, finite = mean(measurements), np.where(np.isfinite(measurements), measurements, np.nan)
        means[..., position] = hold_last(finite, course.model.x0[position])[:, 1:]
        return means

    return estimate


class _Raw(Learner):
    def check(self, model: Model, parameters: Mapping[str, Any]) -> None:
        state, reading = packs(1, model.n), packs(1, model.m)
        measure = model.bind(model.system.measure, state, reading, model.new_moment())
        state[...] = model.typical_state()[:, None]
        apply(measure, 1)
        if not np.array_equal(reading[0], state[0][model.groups["pos"]]):
            raise InputError(f"filter '{self.name}' needs readings of the position, which model '{model.name}' lacks")


FILTERS.add(_Raw("raw", raw))
FILTERS.add(Learner("mean-curve", mean_curve))
