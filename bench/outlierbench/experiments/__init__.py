"""Scenarios, the runner, metrics and saved results."""

from outlierbench.neural import library  # noqa: F401  (registers the trained filters)
