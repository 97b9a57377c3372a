"""One measurement update as a rule sees it, and the operations that rules are made of."""

from typing import Any

import numpy as np

from outlierbench.filters.points import Points, evaluate, evaluate_at
from outlierbench.lanes.access import with_methods
from outlierbench.lanes.compiling import inlined
from outlierbench.lanes.linalg import cholesky, copy, dot, solve_lower
from outlierbench.lanes.maths import wrap
from outlierbench.lanes.pack import Pack, where
from outlierbench.lanes.record import Packs0, Packs1, Packs2, Record, call, is_by_lane
from outlierbench.lanes.routine import Routine
from outlierbench.lanes.storing import store


class Internals(Record):
    """What the operations of a `Step` work in."""

    update: int  # Addresses of routines: a rule calls them, and so need not compile them again.
    misfit: int
    residual_at_mean: int
    factor_innovation: int
    sensor: Points
    reading: Packs1  # (m,) with 0 for a missing component
    present: Packs1  # (m,) 1 or 0
    is_correlated: bool
    noise_inverse: Packs1  # Reciprocals of the diagonal of R's root.
    new_mean: Packs1  # The step's own mean and cov, unless the rule goes lane by lane.
    new_cov: Packs2
    root: Packs2  # (n, n) of the posterior
    root_inverse: Packs1
    widened: Packs2  # (m, m) whitened U + R̄ − I
    schur: Packs2  # (m, m)
    precision: Packs1  # (m,) of each innovation, given those before it
    innovation: Packs1
    cross: Packs2  # (m, n)
    gain: Packs2  # (m, n)
    error: Packs1  # (m,)
    expected_misfit: Packs2  # (m, m)
    innovation_root: Packs2
    innovation_inverse: Packs1


@with_methods
class Step(Record):
    """The prior, the measurement's moments, and the posterior so far, for n states and m components.

    A missing component has zero residual, zero rows in U and C, and unit variance in R, so it changes nothing.
    Whitened quantities are in units where R = I.
    """

    prior_mean: Packs1  # (n,)
    prior_cov: Packs2  # (n, n)
    residual: Packs1  # (m,) y − ŷ, angles wrapped
    U: Packs2  # (m, m) the covariance of ŷ, without R
    C: Packs2  # (n, m) the covariance of the state and ŷ
    R: Packs2  # (m, m)
    dimension: Packs0  # Components present.
    outlier: Packs1  # (m,) true labels, for a reference filter only

    mean: Packs1  # The posterior, at first the prior.
    cov: Packs2
    weight: Packs1  # (m,) at first 0

    prior_root: Packs2  # (n, d) lower columns L for the d leading states that the sensor reads
    noise_root: Packs2  # (m, m) of R
    white_residual: Packs1
    white_U: Packs2
    white_slope: Packs2  # (m, d) H L, the statistical linearisation
    white_cross: Packs2  # (m, n) Cᵀ
    internals: Internals

    def update(self, weight: Any = 1.0) -> None:
        """The Kalman update from the prior with noise R / weight: one weight, or one per whitened component."""
        store(weight, (self.weight,))
        call(self.internals.update, self, 0)
        _take_posterior(self)

    def update_with_noise(self, noise: Packs2) -> None:
        """The Kalman update from the prior with whitened noise covariance `noise` (m, m)."""
        for i in range(len(noise)):
            self.weight[i] = 1.0
            for j in range(i + 1):
                self.internals.widened[i, j] = self.white_U[i, j] + (noise[i, j] - (i == j))
        call(self.internals.update, self, 1)
        _take_posterior(self)
        for i in range(len(noise)):
            self.weight[i] = 1 / noise[i, i]

    def distance2(self) -> Pack:
        """rᵀR⁻¹r."""
        return dot(self.white_residual, self.white_residual)

    def standardised(self, white: Packs1) -> Packs1:
        """A residual that is whitened by R, now whitened by S = U + R."""
        work = self.internals
        call(work.factor_innovation, self, 0)
        solve_lower(work.innovation_root, work.innovation_inverse, white, work.error)
        return work.error

    def innovation2(self) -> Pack:
        """rᵀS⁻¹r."""
        standardised = self.standardised(self.white_residual)
        return dot(standardised, standardised)

    def residual_at_mean(self) -> Packs1:
        """y − h(mean), whitened."""
        call(self.internals.residual_at_mean, self, 0)
        return self.internals.error

    def misfits(self, full: bool = False) -> Packs2:
        """B = E[(y − h(x))(y − h(x))ᵀ] under the posterior, whitened. Unless `full`, only its diagonal is set."""
        call(self.internals.misfit, self, 1 if full else 0)
        return self.internals.expected_misfit

    def misfit(self) -> Pack:
        """tr(B R⁻¹)."""
        misfits = self.misfits(False)
        total = misfits[0, 0]
        for i in range(1, len(misfits)):
            total += misfits[i, i]
        return total

    def log_evidence(self) -> Pack:
        """log N(r; 0, U + R / weight) for the last update, less a term that is the same for all weights."""
        work = self.internals
        total = 0 * self.dimension
        for i in range(len(work.precision)):
            total += work.present[i] * np.log(work.precision[i]) - work.precision[i] * work.innovation[i] ** 2
        return total / 2


@inlined
def _take_posterior(step: Step) -> None:
    if is_by_lane(step):  # The routine worked on all lanes, and the others may already be done.
        store((step.internals.new_mean, step.internals.new_cov), (step.mean, step.cov))


@inlined
def whiten(step: Step, vector: Packs1, out: Packs1) -> None:
    """out = R^(−1/2) vector."""
    work = step.internals
    if work.is_correlated:
        solve_lower(step.noise_root, work.noise_inverse, vector, out)
    else:
        for i in range(len(vector)):
            out[i] = vector[i] * work.noise_inverse[i]


@inlined
def subtract_from_reading(work: Internals, predicted: Packs1, out: Packs1) -> None:
    """out = y − predicted, with angles wrapped and 0 where y is missing."""
    for i in range(len(out)):
        difference = work.reading[i] - predicted[i]
        out[i] = work.present[i] * (wrap(difference) if work.sensor.is_angle[i] else difference)


@Routine
def update(step: Step, is_widened: int) -> None:
    """Conditions on one whitened component after another. The precision w / (w u + 1) is exact at w = 0."""
    work = step.internals
    spread = work.widened if is_widened else step.white_U
    schur, precision, innovation, cross, gain = work.schur, work.precision, work.innovation, work.cross, work.gain
    m, n = cross.shape
    for j in range(m):
        innovation[j] = step.white_residual[j]
        for i in range(j, m):
            schur[j, i] = spread[i, j]
        for a in range(n):
            cross[j, a] = step.white_cross[j, a]
        for k in range(j):
            share = precision[k] * schur[k, j]
            innovation[j] -= share * innovation[k]
            for i in range(j, m):
                schur[j, i] -= share * schur[k, i]
            for a in range(n):
                cross[j, a] -= share * cross[k, a]
        weight = where(step.weight[j] >= 0, step.weight[j], np.nan)
        precision[j] = weight / (weight * schur[j, j] + 1)
        for a in range(n):
            gain[j, a] = precision[j] * cross[j, a]
    for a in range(n):
        mean = step.prior_mean[a]
        for j in range(m):
            mean += gain[j, a] * innovation[j]
        work.new_mean[a] = mean
        for b in range(a + 1):
            cov = step.prior_cov[a, b]
            for j in range(m):
                cov -= gain[j, a] * cross[j, b]
            work.new_cov[a, b] = work.new_cov[b, a] = cov


@Routine
def misfit(step: Step, is_full: int) -> None:
    """B from fresh points of the posterior."""
    work = step.internals
    sensor, errors, out = work.sensor, work.sensor.image, work.expected_misfit
    cholesky(step.cov, work.root, work.root_inverse, sensor.size, sensor.size)
    evaluate(sensor, step.mean, work.root)
    for k in range(len(errors)):
        subtract_from_reading(work, errors[k], errors[k])
        whiten(step, errors[k], errors[k])
    for i in range(len(out)):
        for j in range(0 if is_full else i, i + 1):
            total = sensor.mean_weight[0] * errors[0, i] * errors[0, j]
            for k in range(1, len(errors)):
                total += sensor.mean_weight[k] * errors[k, i] * errors[k, j]
            # Points so far out that h overflows are as bad a fit as there is.
            out[i, j] = out[j, i] = where(np.isnan(total), np.inf, total)


@Routine
def residual_at_mean(step: Step, _: int) -> None:
    """See `Step.residual_at_mean`."""
    work = step.internals
    subtract_from_reading(work, evaluate_at(work.sensor, step.mean), work.error)
    whiten(step, work.error, work.error)


@Routine
def factor_innovation(step: Step, _: int) -> None:
    """The root of the whitened S."""
    work, m = step.internals, len(step.residual)
    copy(step.white_U, work.innovation_root)
    for i in range(m):
        work.innovation_root[i, i] += 1
    cholesky(work.innovation_root, work.innovation_root, work.innovation_inverse, m, m)
