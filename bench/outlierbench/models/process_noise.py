"""How Q follows the length of a step."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from outlierbench.errors import InputError
from outlierbench.lanes.compiling import kernel
from outlierbench.lanes.inspection import explain, is_users
from outlierbench.models.arrays import as_covariance, as_covariances, as_finite

Growth: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""From the lengths (count,) of some steps to their Q (count, n, n). A step of no length adds no noise."""


@kernel
def _horner(terms: np.ndarray, unit: float, lengths: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(lengths)):
        for i in range(out[k].size):
            total = 0.0
            for power in range(len(terms) - 1, -1, -1):
                total = (total + terms[power].flat[i]) * (lengths[k] / unit)
            out[k].flat[i] = total


def _polynomial(terms: np.ndarray, unit: float) -> Growth:
    def noises(lengths: np.ndarray) -> np.ndarray:
        _horner(terms, unit, np.array(lengths), out := np.empty((len(lengths), *terms.shape[1:])))
        return out

    return noises


def _one_by_one(function: Any, n: int) -> Growth:
    def noises(lengths: np.ndarray) -> np.ndarray:
        found = np.zeros((len(lengths), n, n))
        try:
            if values := [function(dt) for dt in lengths[lengths > 0].tolist()]:
                found[lengths > 0] = as_covariances(values, "model.Q", n)
        except Exception as error:
            raise explain(error, function.__code__.co_filename) if is_users(function) else error from None
        return found

    return noises


def growth_of(Q: Any, n: int, dt: float) -> Growth:
    """For any form of a `System`'s Q, on a model whose own step is `dt`."""
    if callable(Q):
        return _one_by_one(Q, n)
    array = as_finite(Q, "model.Q")
    if array.ndim != 3:
        return _polynomial(as_covariance(array, "model.Q", n)[None], dt)
    if array.shape[1:] != (n, n):
        raise InputError(f"model.Q: expected coefficients of shape (powers, {n}, {n}), got {array.shape}")
    return _polynomial(array, 1.0)
