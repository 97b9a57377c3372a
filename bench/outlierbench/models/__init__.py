"""Motion, sensors, noise laws and simulation."""

from outlierbench.models import library  # noqa: F401  (registers the built-in parts)
