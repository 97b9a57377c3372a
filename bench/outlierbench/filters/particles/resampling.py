"""Choosing ancestors. Each scheme gives particle i, on average, N wᵢ offspring."""

import math
from typing import Literal, get_args

import numpy as np

from outlierbench.lanes.compiling import inlined
from outlierbench.lanes.random import uniform

Scheme = Literal["systematic", "stratified", "residual", "multinomial"]
SCHEMES = get_args(Scheme)
_SYSTEMATIC, _STRATIFIED, _RESIDUAL, _MULTINOMIAL = range(4)


@inlined
def _by_strata(cumulative: np.ndarray, key: float, is_systematic: bool, ends: np.ndarray) -> None:
    """One point in each of N equal strata: all at the same offset, or each at its own."""
    count, total = len(ends), cumulative[-1]
    scale, offset = count / total, uniform(key, 0)
    for i in range(count):
        reach = cumulative[i] * scale
        stratum = int(reach)
        if not is_systematic:
            offset = uniform(key, stratum)
        ends[i] = count if cumulative[i] == total else min(stratum + (offset < reach - stratum), count)


@inlined
def _add_independent(cumulative: np.ndarray, key: float, draws: int, ends: np.ndarray) -> None:
    """`draws` independent points, made in order: the least of k uniforms leaves a share u^(1/k) above it."""
    total, drawn, log_above = cumulative[-1], 0, math.log(uniform(key, 0)) / max(draws, 1)
    point = -total * math.expm1(log_above)
    for i in range(len(ends)):
        while drawn < draws and point <= cumulative[i]:
            drawn += 1
            log_above += math.log(uniform(key, drawn)) / max(draws - drawn, 1)
            point = -total * math.expm1(log_above)
        ends[i] += drawn


@inlined
def choose_ancestors(
    weights: np.ndarray, scheme: int, key: float, cumulative: np.ndarray, ends: np.ndarray, ancestors: np.ndarray
) -> None:
    """Fill `ancestors` (N + 1,), in order, for normalised `weights` (N,). `scheme` indexes SCHEMES.

    `cumulative` (N,) floats and `ends` (N,) integers are work arrays. The last ancestor is spare.
    """
    count, certain, running = len(weights), 0, 0.0
    for i in range(count):
        share = count * weights[i]
        if scheme == _RESIDUAL:
            certain += int(share)
            share -= int(share)
        running += share
        cumulative[i], ends[i], ancestors[i] = running, certain, 0
    if scheme in (_SYSTEMATIC, _STRATIFIED):
        _by_strata(cumulative, key, scheme == _SYSTEMATIC, ends)
    else:
        _add_independent(cumulative, key, count - certain, ends)
    # Mark where each particle's offspring begin, then carry the marks forward: no branch to mispredict.
    for i in range(1, count):
        ancestors[np.uint64(ends[i - 1])] = i
    latest = 0
    for k in range(count):
        ancestors[k] = latest = max(latest, ancestors[k])
