"""One state from a weighted cloud: its mean, its heaviest particle, or its particle of highest density."""

import math
from typing import Literal

import numpy as np

from outlierbench.density.densest import densest_sample, work_size
from outlierbench.filters.particles.cloud import Cloud, Estimator
from outlierbench.lanes.compiling import inlined
from outlierbench.lanes.maths import wrap
from outlierbench.lanes.pack import LANES, Pack, lane_sum, where
from outlierbench.lanes.record import packs
from outlierbench.lanes.routine import Routine
from outlierbench.models.model import Model

Estimate = Literal["mean", "heaviest", "kde"]
_MAX_BINNED = 3  # Dimensions; beyond them the kernels are summed, in time that grows as N².


@inlined
def _weighted(cloud: Cloud, row: int, value: Pack) -> Pack:
    return where(cloud.weight[row] > 0, cloud.weight[row] * value, 0.0)  # A particle without weight may be NaN.


@inlined
def _mean_of(estimator: Estimator, i: int) -> float:
    cloud, total, across = estimator.cloud, 0.0, 0.0
    if not estimator.is_angle[i]:
        for row in range(len(cloud.weight)):
            total += _weighted(cloud, row, cloud.particles[row, i])
        return lane_sum(total)
    for row in range(len(cloud.weight)):
        total += _weighted(cloud, row, np.cos(cloud.particles[row, i]))
        across += _weighted(cloud, row, np.sin(cloud.particles[row, i]))
    return math.atan2(lane_sum(across), lane_sum(total))


@inlined
def _deviation(estimator: Estimator, row: int, i: int, centre: float) -> Pack:
    difference = estimator.cloud.particles[row, i] - centre
    return wrap(difference) if estimator.is_angle[i] else difference


@inlined
def _spread(estimator: Estimator) -> None:
    """The posterior's expected squared error about the estimate, which for the mean is its covariance."""
    cloud, deviation, sums, n = estimator.cloud, estimator.deviation, estimator.sums, len(estimator.mean)
    for i in range(n):
        for j in range(i + 1):
            sums[i, j] = 0.0
    for row in range(len(cloud.weight)):
        root = cloud.particles[row, n:]
        for i in range(n):
            deviation[i] = _deviation(estimator, row, i, estimator.mean[i])
            for j in range(i + 1):
                product = deviation[i] * deviation[j]
                for k in range(j + 1 if estimator.has_roots else 0):
                    product += root[i * (i + 1) // 2 + k] * root[j * (j + 1) // 2 + k]
                sums[i, j] += _weighted(cloud, row, product)
    for i in range(n):
        for j in range(i + 1):
            estimator.cov[i, j] = estimator.cov[j, i] = lane_sum(sums[i, j])


@inlined
def _take(estimator: Estimator, particle: int, wants_cov: int) -> None:
    for i in range(len(estimator.mean)):
        value = estimator.cloud.flat_particles[particle // LANES, i, particle % LANES]
        estimator.mean[i] = wrap(value) if estimator.is_angle[i] else value
    if wants_cov:
        _spread(estimator)


@inlined
def _heaviest_particle(cloud: Cloud) -> int:
    best, most = 0, 0.0
    for k in range(cloud.count):
        if cloud.flat_weight[k] > most:
            best, most = k, cloud.flat_weight[k]
    return best


@Routine
def _mean(estimator: Estimator, wants_cov: int) -> None:
    for i in range(len(estimator.mean)):
        estimator.mean[i] = _mean_of(estimator, i)
    if wants_cov:
        _spread(estimator)


@Routine
def _heaviest(estimator: Estimator, wants_cov: int) -> None:
    _take(estimator, _heaviest_particle(estimator.cloud), wants_cov)


@inlined
def _choose_bandwidths(estimator: Estimator) -> None:
    """The given bandwidth, or the normal reference rule on each axis with the effective sample size."""
    cloud, dimensions = estimator.cloud, len(estimator.smoothed)
    factor = (4 / ((dimensions + 2) * cloud.effective_size[0])) ** (1 / (dimensions + 4))
    for axis, i in enumerate(estimator.smoothed):
        estimator.bandwidths[axis] = estimator.bandwidth
        if estimator.bandwidth == 0:
            centre, variance = _mean_of(estimator, i), 0.0
            for row in range(len(cloud.weight)):
                variance += _weighted(cloud, row, _deviation(estimator, row, i, centre) ** 2)
            estimator.bandwidths[axis] = max(factor * math.sqrt(lane_sum(variance)), 1e-9 * abs(centre), 1e-100)


@Routine
def _densest_by_binning(estimator: Estimator, wants_cov: int) -> None:
    cloud, points, heaviest = estimator.cloud, estimator.points, _heaviest_particle(estimator.cloud)
    _choose_bandwidths(estimator)
    for k in range(cloud.count):
        source = np.uint64(k if cloud.flat_weight[k] > 0 else heaviest)  # The others may be anywhere, or NaN.
        for axis, i in enumerate(estimator.smoothed):
            points[k, axis] = cloud.flat_particles[source // np.uint64(LANES), np.uint64(i), source % np.uint64(LANES)]
    best = densest_sample(points, cloud.flat_weight, estimator.bandwidths, estimator.periods, estimator.work)
    _take(estimator, best if best >= 0 and cloud.flat_weight[best] > 0 else heaviest, wants_cov)


@Routine
def _densest_by_summing(estimator: Estimator, wants_cov: int) -> None:
    cloud, best, highest = estimator.cloud, 0, 0.0
    _choose_bandwidths(estimator)
    for k in range(cloud.count):
        density = 0.0
        for row in range(len(cloud.weight) if cloud.flat_weight[k] > 0 else 0):
            distance2 = 0.0
            for axis, i in enumerate(estimator.smoothed):
                centre = cloud.flat_particles[k // LANES, i, k % LANES]
                distance2 += (_deviation(estimator, row, i, centre) * (1 / estimator.bandwidths[axis])) ** 2
            density += _weighted(cloud, row, np.exp(-0.5 * distance2))
        if lane_sum(density) > highest:
            best, highest = k, lane_sum(density)
    _take(estimator, best, wants_cov)


def make_estimator(model: Model, cloud: Cloud, estimate: Estimate, bandwidth: float = 0.0) -> Estimator:
    """`bandwidth` is the kernel's standard deviation in the states' units, or 0 for a rule."""
    smoothed, n = np.array(model.smoothed, np.int64), model.n
    is_binned = estimate == "kde" and len(smoothed) <= _MAX_BINNED
    routine = (
        _densest_by_binning
        if is_binned
        else {"mean": _mean, "heaviest": _heaviest, "kde": _densest_by_summing}[estimate]
    )
    return Estimator(
        code=routine.address,
        cloud=cloud,
        is_angle=model.state_is_angle,
        has_roots=cloud.particles.shape[1] > n,
        mean=np.zeros(n),
        cov=np.zeros((n, n)),
        deviation=packs(n),
        sums=packs(n, n),
        smoothed=smoothed,
        bandwidth=bandwidth,
        bandwidths=np.zeros(len(smoothed)),
        periods=2 * np.pi * model.state_is_angle[smoothed],
        points=np.zeros((cloud.count * is_binned, len(smoothed))),
        work=np.zeros(work_size(cloud.count) * is_binned),
    )
