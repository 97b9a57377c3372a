"""What changes from step to step and is the same in all runs: time, inputs, sensor data and Q."""

from typing import Any

import numpy as np

from outlierbench.errors import InputError
from outlierbench.lanes.callback import argument_names
from outlierbench.lanes.compiling import inlined_view
from outlierbench.lanes.record import Floats1, Floats2, Floats3, Ints1, Record
from outlierbench.models.arrays import as_finite
from outlierbench.models.model import Model


class Clock(Record):
    """Made by `make_clock`."""

    moments: Floats2  # (steps, 2 + k + s): t, dt, u, sensor
    process_noises: Floats3  # One Q for each distinct dt.
    which_noise: Ints1  # (steps,)


@inlined_view
def advance(clock: Clock, step: int, moment: Floats1) -> Floats2:
    """Show `step` to the model's functions, and give its Q."""
    for i in range(len(moment)):
        moment[i] = clock.moments[step, i]
    return clock.process_noises[clock.which_noise[step]]


def _rows(given: Any, default: np.ndarray, name: str, steps: int) -> np.ndarray:
    shape = steps, default.shape[1]
    if given is None:
        return np.resize(default, shape)
    rows = as_finite(given, name)
    return as_finite(rows[:, None] if rows.ndim == 1 else rows, name, shape)


def _step_lengths(model: Model, times: np.ndarray) -> np.ndarray:
    lengths = np.concatenate([[model.dt], np.diff(times)])
    if (lengths < 0).any():
        step = np.argmax(lengths < 0)
        raise InputError(f"times: run backwards at index {step}, from {times[step - 1]} to {times[step]}")
    if "dt" not in argument_names(model.system.move) and not np.allclose(lengths, model.dt):
        raise InputError(f"times: model '{model.name}' moves in fixed steps of dt = {model.dt}, but these differ")
    return lengths


def make_clock(model: Model, steps: int, times: Any = None, inputs: Any = None, sensors: Any = None) -> Clock:
    """The clock for `times` (steps,), by default dt, 2 dt, …. The prior lies one `model.dt` before the first."""
    moments = np.empty((steps, len(model.new_moment())))
    if times is None:
        moments[:, 0], moments[:, 1] = model.dt * np.arange(1, steps + 1), model.dt
        noises, which = model.Q[None], np.zeros(steps, np.int64)
    else:
        moments[:, 0] = as_finite(times, "times", (steps,))
        moments[:, 1] = _step_lengths(model, moments[:, 0])
        lengths, which = np.unique(moments[:, 1], return_inverse=True)
        noises = np.array([model.process_noise(length) for length in lengths])
    if moments.shape[1] > 2 or inputs is not None or sensors is not None:
        moments[:, 2:] = np.hstack(
            [_rows(inputs, model.inputs, "inputs", steps), _rows(sensors, model.sensors, "sensors", steps)]
        )
    return Clock(moments=moments, process_noises=noises, which_noise=which)
