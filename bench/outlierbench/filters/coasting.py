"""A run that fails numerically neither stops the job nor vanishes: it coasts on from its last valid mean."""

import numpy as np

from outlierbench.filters.base import Batch, Worker
from outlierbench.lanes.access import gather, scatter
from outlierbench.lanes.callback import Callback, apply
from outlierbench.lanes.linalg import copy
from outlierbench.lanes.pack import LANES, where
from outlierbench.lanes.record import Floats1, Packs2, Record, call, packs
from outlierbench.lanes.routine import Routine
from outlierbench.models.clock import advance
from outlierbench.models.model import Model
from outlierbench.threads import per_thread


class _Job(Record):
    batch: Batch
    move: Callback
    mean: Packs2  # One row.
    moved: Packs2
    moment: Floats1
    x0: Floats1


@Routine
def _coast(job: _Job, _: int) -> None:
    batch, mean, moved = job.batch, job.mean[0], job.moved[0]
    for first in range(0, len(batch.means), LANES):
        copy(job.x0, mean)
        health = 0.0  # NaN from the first mean that is not finite.
        for t in range(batch.means.shape[1]):
            advance(batch.clock, t, job.moment)
            apply(job.move, 1)
            for i in range(len(mean)):
                health += 0 * gather(batch.means, first, t, i)
            for i in range(len(mean)):
                coasted = where(np.isfinite(moved[i]), moved[i], mean[i])
                mean[i] = where(health == 0, gather(batch.means, first, t, i), coasted)
                scatter(batch.means, first, t, i, mean[i])
            for unknown in (batch.covs, batch.weights):
                for i in range(unknown.shape[2]):
                    scatter(unknown, first, t, i, health + gather(unknown, first, t, i))


def _make_job(model: Model) -> _Job:
    mean, moved, moment = packs(1, model.n), packs(1, model.n), model.new_moment()
    return _Job(
        move=model.bind(model.system.move, mean, moved, moment), mean=mean, moved=moved, moment=moment, x0=model.x0
    )


def with_coasting(model: Model, worker: Worker) -> Worker:
    """`worker`, which marks a failed run and gives it means that are not finite, with those means replaced."""
    job, code = per_thread(("coasting", model.identity()), lambda: _make_job(model)), _coast.address

    def run(batch: Batch) -> None:
        worker(batch)
        if batch.failed.any():
            job.batch = batch
            call(code, job, 0)
            job.batch = Batch()

    return run
