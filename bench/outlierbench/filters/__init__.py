"""The Gaussian filter loop, point rules and robust rules."""

from outlierbench.filters import library  # noqa: F401  (registers the built-in parts)
