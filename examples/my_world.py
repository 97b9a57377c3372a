"""A model and a noise law.

outlierbench check examples/my_world.py
outlierbench run examples/my-study.toml --plugin examples/my_world.py
"""

import numpy as np

import outlierbench as ob


def swing(x, dt, gravity):
    speed = x[1] - dt * gravity * np.sin(x[0])
    return np.array([x[0] + dt * speed, speed])


def sideways(x):
    return np.sin(x[0])


@ob.model("pendulum")
def pendulum(gravity=9.81, dt=0.05, q=0.01, sd=0.1):
    """A pendulum of unit length whose sideways position is measured."""
    return ob.System(
        move=swing,
        measure=sideways,
        Q=lambda dt: q * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]]),
        R=sd**2,
        x0=[1.0, 0.0],
        p0=0.05,
        states=["angle", "speed"],
        position=["angle"],
        groups={"vel": ["speed"]},
        units={"pos": "rad", "vel": "rad/s", "time": "s"},
    )


@ob.noise_law("spikes", ratio=0.1)
def spikes(clean, nominal, sd, rng, height=10.0):
    """Spikes of about `height` standard deviations, more often up than down."""
    size = height * rng.uniform(0.5, 1.5)
    if rng.random() < 0.25:
        size = -size
    return clean + nominal + size * sd
