"""A Monte-Carlo benchmark suite for state estimation under outliers.

The public names are in `outlierbench.api`. They load on first use, so that `--help` does not wait for Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outlierbench.api import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    api = importlib.import_module("outlierbench.api")
    if name != "__all__" and name not in api.__all__:
        raise AttributeError(f"module 'outlierbench' has no attribute '{name}'")
    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]
