"""Telling whether a user's part is what it was in another process: its code, its files and the data that it holds."""

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.metadata
import site
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from outlierbench.experiments.environment import version_of
from outlierbench.lanes.cache import PACKAGE, digest
from outlierbench.parts import Part

_INSTALLED: list[Any] = [PACKAGE, sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
_distributions = functools.cache(importlib.metadata.packages_distributions)


def state_of(part: Part) -> dict[str, Any]:
    """All that defines a part, without what it has cached."""
    return {key: value for key, value in vars(part).items() if not key.startswith("_")}


@functools.cache
def _is_installed(place: str) -> bool:
    return any(Path(place).resolve().is_relative_to(Path(root).resolve()) for root in _INSTALLED)


def _is_library(name: str | None) -> bool:
    """Whether a module is installed, and so known by its version. Scripts, plug-ins and checkouts are not."""
    module = sys.modules.get(name or "")
    if module is None or name == "__main__":
        return False
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return _is_installed(place) if place else module.__name__.partition(".")[0] in sys.stdlib_module_names


def _instructions(code: CodeType) -> list[dis.Instruction]:
    inner = [step for constant in code.co_consts if isinstance(constant, CodeType) for step in _instructions(constant)]
    return [*dis.get_instructions(code), *inner]


class UserCode:
    """All that `roots` can reach. `digest` is equal in two processes if all that is.

    It `is_stable` unless it reaches something whose state cannot be read, such as an open file or the environment.
    """

    def __init__(self, *roots: Any) -> None:
        self.modules: dict[str, ModuleType] = {}
        """The user's own."""
        self.late_imports: set[str] = set()
        """Those of `modules` that are imported inside a function."""
        self.libraries: dict[str, str | None] = {}
        self.is_stable = True
        self._seen: dict[tuple[int, tuple[str, ...]], tuple[int, Any]] = {}
        try:
            described = self._describe(roots, ())
        except RecursionError:
            described, self.is_stable = None, False
        # A script also holds the call that runs it, so an edit to it need not be one to its parts.
        files = [
            Path(vars(module).get("__file__") or "") for name, module in self.modules.items() if name != "__main__"
        ]
        sources = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files if path.is_file())
        self.digest = digest(described, sources, sorted(self.libraries.items()))

    def _note_module(self, name: Any) -> None:
        """Take in a module and, if it is the user's, all of theirs that it imports from."""
        if not isinstance(name, str) or name in self.modules or name not in sys.modules:
            return
        if _is_library(name):
            top = name.partition(".")[0]
            if top not in (PACKAGE.name, "numpy", *sys.stdlib_module_names):
                self.libraries |= {library: version_of(library) for library in _distributions().get(top, ())}
            return
        self.modules[name] = sys.modules[name]
        for value in list(vars(sys.modules[name]).values()):
            origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(origin, str) and not _is_library(origin):
                self._note_module(origin)

    def _function(self, function: FunctionType) -> Any:
        scope, held = function.__globals__, [cell.cell_contents for cell in function.__closure__ or ()]
        self._note_module(scope.get("__name__"))
        if _is_library(scope.get("__name__")):
            return scope["__name__"], function.__qualname__, self._describe(held, ())
        steps = _instructions(function.__code__)
        names = tuple(sorted({step.argval for step in steps if step.opcode in dis.hasname}))
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        self.is_stable &= read.isdisjoint({"globals", "eval", "exec", "__import__"})
        self.is_stable &= {"environ", "getenv"}.isdisjoint(names)
        held += [scope[name] for name in sorted(read) if name in scope]
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                with contextlib.suppress(ImportError):
                    level, members = [each.argval for each in steps[:index] if each.opname != "EXTENDED_ARG"][-2:]
                    held.append(module := importlib.__import__(step.argval, scope, None, members, level))
                    self.late_imports |= set() if _is_library(module.__name__) else {module.__name__}
        return self._describe(
            [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), held], names
        )

    def _contents(self, value: Any, names: tuple[str, ...]) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            self._note_module(value.__name__)
            used = {} if _is_library(value.__name__) else {name: vars(value).get(name) for name in names}
            return value.__name__, self._describe(used, names)
        if isinstance(value, type):
            self._note_module(value.__module__)
            if _is_library(value.__module__):
                return value.__module__, value.__qualname__
            own = {key: item for key, item in vars(value).items() if callable(item) or not key.startswith("__")}
            own.pop("_abc_impl", None)
            return value.__qualname__, self._describe([value.__bases__, own], ())
        if isinstance(value, CodeType):
            state: Any = value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        elif isinstance(value, Part):  # The types of its parameters only refuse input.
            state = type(value), state_of(value) | {"fields": value.defaults}
        elif isinstance(value, property):
            state = value.fget
        elif isinstance(value, functools.cached_property):
            state = value.func
        elif "__wrapped__" in dir(value):  # Such as a jitted or cached function, or a static method.
            state = type(value), value.__wrapped__
        elif isinstance(value, Mapping):
            state = list(value.items())
        else:  # What pickling would keep of it; nothing is ever unpickled.
            state = copyreg.dispatch_table.get(type(value), lambda item: item.__reduce_ex__(4))(value)
            state = (
                (type(value), state) if isinstance(state, str) else [*state[:3], *(list(x or ()) for x in state[3:5])]
            )
        return self._describe(state, names)

    def _describe(self, value: Any, names: tuple[str, ...]) -> Any:
        """`value` as plain data. `names` are the attributes that the function which holds it can read of a module."""
        if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
            return value
        if type(value) in (tuple, list):
            return [self._describe(item, names) for item in value]
        if type(value) in (set, frozenset):
            return sorted(repr(self._describe(item, names)) for item in sorted(value, key=repr))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.shape, value.dtype.descr, hashlib.sha256(value.tobytes()).hexdigest()
        key = id(value), names if isinstance(value, ModuleType) else ()
        if key in self._seen:
            return "as before", self._seen[key][0]
        self._seen[key] = len(self._seen), value  # Held, so that no other object takes its id.
        try:
            return digest(self._contents(value, names))
        except Exception:  # An object can refuse to be read with any error.
            self.is_stable = False
            return type(value).__qualname__
