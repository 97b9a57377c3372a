"""The likelihood of a measurement under a noise law: N(0, R), and for a share of the readings the law itself."""

import math

import numpy as np

from outlierbench.filters.particles.cloud import Cloud
from outlierbench.lanes.callback import Callback, Rows, apply, argument_names
from outlierbench.lanes.compiling import inlined
from outlierbench.lanes.linalg import cholesky, dot, solve_lower
from outlierbench.lanes.maths import log_add, wrap
from outlierbench.lanes.pack import where
from outlierbench.lanes.record import Floats1, Floats2, Ints1, Packs2, Record, packs
from outlierbench.lanes.trial import bind_after_trial
from outlierbench.models.library.noise_laws import LOG_ROOT_TWO_PI
from outlierbench.models.model import Model
from outlierbench.models.noise import Noise


class Likelihood(Record):
    """Works on a block of rows. Outliers hit `size` components together: all m, or one."""

    law: Callback
    ratio: float
    predicted: Packs2  # (rows, m) h(x), then the whitened error
    error: Packs2  # (rows m / size, size) the same memory
    readings: Packs2  # Like `error`, if the law wants the whitened reading.
    density: Packs2  # (rows m / size, 1)
    is_angle: Ints1
    noise: Floats2
    root: Floats2  # Of R without its missing components.
    inverse: Floats1
    present: Floats1
    white_reading: Floats1
    dimension: Floats1  # (1,) components present in a group


@inlined
def take_reading(likelihood: Likelihood, reading: Floats1) -> None:
    """Prepare for this step's measurement."""
    present, root, white, m = likelihood.present, likelihood.root, likelihood.white_reading, len(reading)
    for i in range(m):
        present[i], white[i] = (0.0, 0.0) if np.isnan(reading[i]) else (1.0, reading[i])
        for j in range(i + 1):
            root[i, j] = likelihood.noise[i, j] if present[i] and present[j] else 1.0 * (i == j)
    cholesky(root, root, likelihood.inverse, m, m)
    solve_lower(root, likelihood.inverse, white, white)
    likelihood.dimension[0] = dot(present, present) if likelihood.error.shape[1] == m else 1.0
    for i in range(likelihood.readings.size):
        likelihood.readings.flat[i] = white[i % m]


@inlined
def weigh(likelihood: Likelihood, cloud: Cloud, first: int, rows: int) -> None:
    """From the block's predicted measurements, the cloud's log likelihoods and nominal shares from row `first`."""
    predicted, ratio, size = likelihood.predicted, likelihood.ratio, likelihood.error.shape[1]
    m = predicted.shape[1]
    for row in range(rows):
        cloud.log_likelihood[first + row] = 0.0
        for i in range(m):
            cloud.log_likelihood[first + row] += 0 * predicted[row, i]
            difference = cloud.reading[i] - predicted[row, i] if likelihood.present[i] else 0.0
            predicted[row, i] = wrap(difference) if likelihood.is_angle[i] else difference
        solve_lower(likelihood.root, likelihood.inverse, predicted[row], predicted[row])
    groups = m // size
    if ratio > 0:
        apply(likelihood.law, rows * groups)
    log_nominal, log_ratio = math.log1p(-ratio) - likelihood.dimension[0] * LOG_ROOT_TWO_PI, math.log(ratio)
    for group in range(groups):
        if likelihood.dimension[0] == 0 or (groups > 1 and not likelihood.present[group]):
            continue
        for row in range(rows):
            error = likelihood.error[row * groups + group]
            nominal, outlying = (
                log_nominal - dot(error, error) / 2,
                log_ratio + likelihood.density[row * groups + group, 0],
            )
            total, share = outlying if ratio == 1 else nominal, 1.0
            if 0 < ratio < 1:
                total, share = log_add(nominal, outlying)
            cloud.log_likelihood[first + row] += where(np.isnan(total), -np.inf, total)
            for i in range(group * size, (group + 1) * size):
                cloud.nominal[first + row, i] = share


def make_likelihood(model: Model, noise: Noise, predicted: Packs2) -> Likelihood:
    """For a law with a density. Bursts are not modelled."""
    size = 1 if noise.parameters["per"] == "component" else model.m
    error, log_density = predicted.reshape(-1, size, predicted.shape[-1]), noise.part.log_density
    assert log_density
    likelihood = Likelihood(
        ratio=noise.ratio,
        predicted=predicted,
        error=error,
        readings=packs(len(error) * ("reading" in argument_names(log_density)), size),
        density=packs(len(error), 1),
        is_angle=model.measurement_is_angle,
        noise=model.R,
        root=np.zeros_like(model.R),
        inverse=np.zeros(model.m),
        present=np.ones(model.m),
        white_reading=np.zeros(model.m),
        dimension=np.full(1, float(size)),
    )
    offered = {"error": Rows(error), "reading": Rows(likelihood.readings), "dimension": likelihood.dimension[0, ...]}
    offered["present"] = likelihood.present if size == model.m else np.ones(1)
    outputs = [Rows(likelihood.density)]
    likelihood.law = bind_after_trial(log_density, noise.parameters | offered, outputs, lambda: error.fill(0.5))
    return likelihood
