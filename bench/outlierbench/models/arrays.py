"""Checking the vectors and covariances that users give."""

from typing import Any

import numpy as np

from outlierbench.errors import InputError
from outlierbench.lanes.linalg import cholesky


def as_floats(value: Any, name: str) -> np.ndarray:
    """`value` as a float64 array. Masked entries become NaN."""
    try:
        if np.iscomplexobj(value):
            raise TypeError
        return np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: expected an array of real numbers with rows of equal length") from None


def as_finite(value: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """`value` as a finite, contiguous float64 array, of `shape` if one is given."""
    array = np.array(as_floats(value, name), order="C", ndmin=1)
    if shape is not None and array.shape != shape:
        raise InputError(f"{name}: expected shape {shape}, got {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name}: expected finite numbers, got {array[~np.isfinite(array)][0]}")
    return array


def as_covariance(value: Any, name: str, size: int, definite: bool = False) -> np.ndarray:
    """A (size, size) covariance from a matrix, its diagonal, or one variance for all components."""
    array = as_finite(value, name)
    if array.shape in ((1,), (size,)):
        array = array * np.eye(size)
    if array.shape != (size, size):
        raise InputError(f"{name}: expected shape {(size, size)}, {size} variances or one, got shape {array.shape}")
    # Judged as correlations, since the components' units may differ by many orders of magnitude.
    scale = np.sqrt(np.abs(np.diag(array)))
    scale[scale == 0] = 1e-100
    correlation = array / scale[:, None] / scale
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-8):
        raise InputError(f"{name}: expected a symmetric covariance matrix")
    if np.linalg.eigvalsh(correlation)[0] < (1e-12 if definite else -1e-8):
        raise InputError(f"{name}: expected a positive {'' if definite else 'semi-'}definite covariance matrix")
    return (array + array.T) / 2


def lower_root(covariance: np.ndarray) -> np.ndarray:
    """L with L Lᵀ = `covariance`, which may be singular."""
    root = np.zeros_like(covariance)
    with np.errstate(all="ignore"):
        cholesky(covariance, root, np.zeros(len(root)), len(root), len(root))
    return root
