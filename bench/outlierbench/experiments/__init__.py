"""Scenarios, the runner, metrics and saved results."""

from outlierbench.experiments import environment  # noqa: F401  (reads the sources as they are imported)
from outlierbench.neural import library  # noqa: F401  (registers the trained filters)
