"""Running a scenario's blocks on Dask distributed. Workers share no disk with the client, so all goes by value."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from outlierbench.errors import InputError, note
from outlierbench.experiments.environment import environment
from outlierbench.experiments.identity import users_parts
from outlierbench.experiments.scenario import Scenario
from outlierbench.experiments.team import WORKING_FLOATS, Outcome, Task, Team
from outlierbench.experiments.user_code import UserCode
from outlierbench.threads import interruptibly, results_in_order

try:
    import distributed
except ImportError:
    raise InputError("--scheduler needs Dask; in a clone of outlierbench, run: pip install '.[cluster]'") from None

from outlierbench.experiments import shipping

PATIENCE = 15.0
"""Seconds to wait for the scheduler to answer, or to have a worker."""


def _by_name(function: str) -> Callable[..., Any]:
    """A stand-in for a function of `shipping`. Being local it is sent by value, so the scheduler imports nothing."""

    def outlierbench(*arguments: Any) -> Any:
        import importlib

        return getattr(importlib.import_module("outlierbench.experiments.shipping"), function)(*arguments)

    return outlierbench


class Cluster(Team):
    """The workers of a scheduler. `local` is for what stays on this machine."""

    def __init__(self, client: Any, address: str, scenario: Scenario, local: Team) -> None:
        self._client, self._address, self.local = client, address, local
        self._parts = users_parts(scenario)
        self._code = UserCode(*self._parts)
        for name in self._code.late_imports:
            raise InputError(
                f"--scheduler: your module '{name}' is imported inside a function, where workers cannot find it; "
                "import it at the top of the file"
            )
        shipping.pack(self._parts, None, self._code)
        self._count_threads()
        here = shipping.describe(list(self._code.libraries))
        self._there = self._result(client.submit(_by_name("describe"), list(self._code.libraries), pure=False))
        shipping.check(here | {"hardware": self._there["hardware"]}, self._there)
        if here["hardware"] != self._there["hardware"]:
            note(
                f"the workers have {self._there['hardware']} and this machine has {here['hardware']}, "
                "so their numbers can differ slightly"
            )

    def environment(self) -> dict[str, Any]:
        return environment(self.threads) | self._there["machine"]

    def _count_threads(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise InputError(f"the scheduler at {self._address} has no workers; start one: dask worker ADDRESS")
            time.sleep(0.1)
        self.threads = threads

    def _result(self, future: Any) -> Any:
        try:
            while True:
                try:
                    return future.result(timeout=1)
                except TimeoutError:
                    if future.status == "error":
                        raise
                    self._count_threads()
        except InputError as error:  # Code that is sent by value loses its file's name.
            files = " or ".join(sorted({part.function.__code__.co_filename for part in self._parts}))
            raise InputError(str(error).replace("<dynamic-code>", files)) from None
        except ImportError as error:
            raise InputError(f"a worker at {self._address} lacks what this run needs: {error}") from None
        except distributed.KilledWorker:
            raise InputError(f"one block has ended several workers at {self._address}; they may lack memory") from None
        except (CancelledError, OSError):
            raise InputError(f"lost the scheduler at {self._address}; run the same command again to resume") from None

    def map(self, work: Callable[[Task], Outcome], tasks: Iterable[Task], floats: int) -> Iterator[Outcome]:
        packed = functools.lru_cache(1)(lambda subject: shipping.pack(self._parts, (work, subject), self._code))
        serve, terms = _by_name("serve"), (self._there, self._code.digest)
        futures = (self._client.submit(serve, terms, packed(subject), first, pure=False) for subject, first in tasks)
        # What comes back is a small part of what a task holds, and only that waits here.
        ahead = max(4 * min(self.threads, 4 * WORKING_FLOATS // floats), 1)
        return results_in_order(futures, ahead, self._result)


@contextlib.contextmanager
def connect(address: str, scenario: Scenario, local: Team) -> Iterator[Cluster]:
    """The cluster at `address`, once a worker of it is known to give this machine's results."""
    make_client = functools.partial(distributed.Client, str(address), timeout=PATIENCE, set_as_default=False)
    try:
        distributed.comm.get_address_host(str(address))  # A client that refuses its address takes long to close.
        client = interruptibly(make_client, PATIENCE + 1)  # Dask waits for ever on a port that accepts and is silent.
    except (OSError, ValueError, CancelledError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {str(error) or 'no answer'}") from None
    try:
        yield Cluster(client, address, scenario, local)
    finally:
        log = logging.getLogger("distributed.client")  # Closing without a scheduler would log a traceback.
        was_disabled, log.disabled = log.disabled, True
        client.close()
        log.disabled = was_disabled
