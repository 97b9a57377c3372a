"""A cache of compiled code that cannot go stale.

Numba's own cache watches only the file that defines a function, and misses a change in one that it calls.
Here an entry's name covers every source that the function can reach, the libraries and the processor.
"""

import contextlib
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

from outlierbench.files import write_atomically

PACKAGE = Path(__file__).parents[1]
LAYERS = ("lanes", "density", "models", "filters", "neural", "experiments")
"""The folders that hold compiled code. Each imports only from those before it."""


def cache_folder() -> Path:
    """Where compiled code is kept: never in the install, which may be read-only."""
    return Path(os.environ.get("OUTLIERBENCH_CACHE") or platformdirs.user_cache_dir("outlierbench"))


def digest(*parts: object) -> str:
    """A short name that changes when the `repr` of any part does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _stamp_sources() -> dict[str, str]:
    running = hashlib.sha256(repr((sys.version, numba.__version__, llvmlite.__version__, np.__version__)).encode())
    stamps = {}
    for layer in LAYERS:
        for path in sorted((PACKAGE / layer).rglob("*.py")):
            running.update(path.read_bytes())
        stamps[layer] = running.hexdigest()[:20]
    return stamps


_STAMPS = _stamp_sources()


def layer_of(function: Any) -> str | None:
    """The folder of this package that defines `function`; None for a user's function, which is never cached."""
    package, _, rest = (function.__module__ or "").partition(".")
    layer = rest.partition(".")[0]
    return layer if package == PACKAGE.name and layer in LAYERS else None


class SourceKeyedCache(caching.NullCache):
    """One file per function and signature, written atomically, so processes can share the folder."""

    def __init__(self, layer: str, name: str) -> None:
        self.layer, self.name = layer, name

    def _path(self, signature: Any, codegen: Any) -> Path:
        settings = numba.config.BOUNDSCHECK, numba.config.OPT, os.environ.get("OUTLIERBENCH_LANES")
        entry = digest(self.name, str(signature), codegen.magic_tuple(), settings)
        return cache_folder() / "kernels" / _STAMPS[self.layer] / entry

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            payload = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return compiler.CompileResult._rebuild(target_context, *payload)

    def save_overload(self, sig: Any, cres: Any) -> None:
        # A source edited since start-up may or may not be what was just compiled.
        if cres.library.has_dynamic_globals or _stamp_sources()[self.layer] != _STAMPS[self.layer]:
            return
        with contextlib.suppress(OSError):  # Without a cache the code is only compiled again.
            write_atomically(self._path(sig, cres.codegen), serialize.dumps(cres._reduce()))
