"""Targets that move at a nearly constant velocity in the plane. The state is (x, vx, y, vy)."""

from typing import Any

import numpy as np

from outlierbench.errors import InputError
from outlierbench.lanes.pack import Pack
from outlierbench.lanes.record import Floats2, Packs1
from outlierbench.models.arrays import as_finite
from outlierbench.models.system import System, model
from outlierbench.parts import Matrix, NonNegative, Positive

_PLANE: dict[str, Any] = {
    "states": ("x", "vx", "y", "vy"),
    "position": ("x", "y"),
    "groups": {"vel": ("vx", "vy")},
    "units": {"pos": "m", "vel": "m/s", "time": "s"},
}


def white_acceleration(q: float, dt: float) -> np.ndarray:
    """Q (4, 4) over `dt` for an acceleration of spectral density `q` (m²/s³) along each axis."""
    return q * np.kron(np.eye(2), [[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])


def coast(x: Packs1, dt: float) -> tuple[Pack, ...]:
    """Straight on."""
    return x[0] + dt * x[1], x[1], x[2] + dt * x[3], x[3]


def position(x: Packs1) -> tuple[Pack, Pack]:
    """Where the target is."""
    return x[0], x[2]


def bearings(x: Packs1, out: Packs1, stations: Floats2) -> None:
    """The direction to the target from each station."""
    for i in range(len(stations)):
        out[i] = np.arctan2(x[2] - stations[i, 1], x[0] - stations[i, 0])


@model("constant-velocity")
def constant_velocity(dt: Positive = 0.1, q: NonNegative = 0.1, r: Positive = 10.0) -> System:
    """WoLF's 2-D test (Duran-Martin et al. 2024): positions measured, Q = q I per step and R = r I."""
    return System(
        move=coast, measure=position, Q=q, R=r, x0=[0, 1, 0, 1], p0=1, measurements=("east", "north"), **_PLANE
    )


@model("bearings-only")
def bearings_only(
    q: NonNegative = 0.1, sd: Positive = np.pi / 180, stations: Matrix = [[0.0, 0.0], [2000.0, 0.0]]
) -> System:
    """Bearings (rad) from fixed stations (m) to a target with acceleration noise q (m²/s³)."""
    places = as_finite(stations, "model.stations")
    if places.ndim != 2 or places.shape[1] != 2:
        raise InputError(f"model.stations: expected shape (stations, 2), got {places.shape}")
    names = [f"bearing{i + 1}" for i in range(len(places))]
    return System(
        move=coast,
        measure=bearings,
        Q=lambda dt: white_acceleration(q, dt),
        R=sd**2,
        x0=[500, 10, 1500, 2],
        p0=[50**2, 2**2, 50**2, 2**2],
        measurements=names,
        angles=names,
        **_PLANE,
    )
