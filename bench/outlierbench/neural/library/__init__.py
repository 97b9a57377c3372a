"""The built-in filters that learn from runs. Every module here is imported."""

from outlierbench.parts import import_all

import_all(__name__, __path__)
