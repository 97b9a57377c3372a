"""How a block of runs travels to a cluster's worker, and what the worker checks before it computes."""

import contextlib
import functools
import io
import pickle
import sys
import threading
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import cloudpickle

from outlierbench.errors import InputError
from outlierbench.experiments.environment import environment, version_of
from outlierbench.experiments.user_code import UserCode, state_of
from outlierbench.filters.base import FILTERS, Filter
from outlierbench.models.noise import NOISE_LAWS, NoiseLaw
from outlierbench.models.system import MODELS
from outlierbench.parts import Part, Registry


def _registry(kind: type[Part]) -> Registry[Any]:
    return FILTERS if issubclass(kind, Filter) else NOISE_LAWS if issubclass(kind, NoiseLaw) else MODELS


def _built_in(kind: type[Part], name: str) -> Part:
    return _registry(kind)[name]


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # What is pickled by name would be whatever an old import on the worker holds.
        is_users = getattr(value, "__module__", None) in (*cloudpickle.list_registry_pickle_by_value(), "__main__")
        if is_users and not isinstance(value, type) and hasattr(value, "cache_parameters"):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if is_users and not isinstance(value, (type, FunctionType)) and isinstance(value.__reduce_ex__(4), str):
            raise pickle.PicklingError(f"{value!r} can be pickled only by its name")
        if not isinstance(value, Part):
            return super().reducer_override(value)
        if value.is_built_in:
            return _built_in, (type(value), value.name)
        return object.__new__, (type(value),), state_of(value)


def pack(parts: list[Part], job: Any, code: UserCode) -> bytes:
    """`job` and the user's `parts`, with all their code and data, so that a worker reads none of their files."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in code.modules.items() if name not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Packer(buffer := io.BytesIO()).dump((parts, job))
    except (pickle.PicklingError, TypeError, ValueError) as error:
        names = ", ".join(part.name for part in parts)
        raise InputError(f"--scheduler: your parts ({names}) hold something that cannot be sent: {error}") from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


def describe(libraries: list[str]) -> dict[str, Any]:
    """What must be alike on all workers, and the `machine`, which is only recorded."""
    found = environment(1)
    software = found["versions"] | {"python": "{}.{}".format(*sys.version_info)}
    software |= {"outlierbench sources": found["sources"]} | {name: version_of(name) for name in libraries}
    hardware = f"{found['cpu'].rpartition(', ')[2]} with {found['lanes']} lanes"
    machine = {key: found[key] for key in ("cpu", "lanes")}
    return {"software": software, "hardware": hardware, "libraries": libraries, "machine": machine}


def check(expected: dict[str, Any], worker: dict[str, Any]) -> None:
    """Refuse a worker that might give other numbers."""
    for name, version in expected["software"].items():
        if (found := worker["software"].get(name)) != version:
            raise InputError(
                f"a worker has {name} {found or 'missing'} where the client has {version}; "
                "install the same on both, and restart the workers"
            )
    if worker["hardware"] != expected["hardware"]:
        raise InputError(f"one worker has {expected['hardware']} and another {worker['hardware']}; they must be alike")


_turns = threading.Condition()
_at_work: list[str] = []


@contextlib.contextmanager
def _registered(parts: list[Part], code: str) -> Iterator[None]:
    """Models and laws are looked up by name while a block runs, so runs with different code take turns."""
    with _turns:
        _turns.wait_for(lambda: set(_at_work) <= {code})
        _at_work.append(code)
        for part in parts:
            _registry(type(part)).add(part)
    try:
        yield
    finally:
        with _turns:
            _at_work.remove(code)
            _turns.notify_all()


_unpack = functools.lru_cache(8)(pickle.loads)  # The same objects again, so that threads keep their work arrays.


def serve(terms: tuple[dict[str, Any], str], packed: bytes, first: int) -> Any:
    """On a worker: compute one block."""
    expected, code = terms
    check(expected, describe(expected["libraries"]))
    parts, (work, subject) = _unpack(packed)
    with _registered(parts, code) if parts else contextlib.nullcontext():
        return work((subject, first))
