"""Running tasks on all cores. Kernels release the GIL, so threads suffice."""

import functools
import itertools
import numbers
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from outlierbench.errors import InputError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

MAX_JOBS = 1024
_KEPT_PER_THREAD = 48
_local = threading.local()


def thread_count(jobs: int | None) -> int:
    """`jobs`, checked; for None, the number of cores that this process may use."""
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(jobs, numbers.Integral) or not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs: expected a whole number from 1 to {MAX_JOBS}, got {jobs!r}")
    return int(jobs)


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="outlierbench")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits the pools but not their threads.


def in_order(work: Callable[[Task], Outcome], tasks: Iterable[Task], threads: int) -> Iterator[Outcome]:
    """Yield `work(task)` in the tasks' order, working only a few tasks ahead so that memory stays bounded."""
    if threads == 1:
        yield from map(work, tasks)
        return
    submitted = (_pool(threads).submit(work, task) for task in tasks)
    pending: deque[Future[Outcome]] = deque(itertools.islice(submitted, 2 * threads))
    try:
        while pending:
            outcome = pending.popleft().result()
            pending.extend(itertools.islice(submitted, 1))
            yield outcome
    finally:
        for future in pending:
            future.cancel()


def share(work: Callable[[Task], object], tasks: Iterable[Task], threads: int) -> None:
    """Do every task for its effect. The caller works too, so a short job does not wait for a thread to wake."""
    queue = deque(tasks)

    def drain() -> None:
        try:
            while True:
                try:
                    task = queue.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            queue.clear()

    helpers = [_pool(threads).submit(drain) for _ in range(min(threads, len(queue)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def each(work: Callable[[Task], Outcome], tasks: Iterable[Task], threads: int) -> list[Outcome]:
    """`share`, for the tasks' outcomes, in order."""
    outcomes: dict[int, Outcome] = {}
    share(lambda task: outcomes.update({task[0]: work(task[1])}), enumerate(tasks), threads)
    return [outcomes[index] for index in range(len(outcomes))]


def per_thread(key: Hashable, make: Callable[[], Outcome]) -> Outcome:
    """This thread's own `make()` for `key`. The most recently used are kept, so work arrays are built once."""
    kept = vars(_local).setdefault("kept", {})
    kept[key] = value = kept.pop(key) if key in kept else make()
    if len(kept) > _KEPT_PER_THREAD:
        del kept[next(iter(kept))]
    return value
