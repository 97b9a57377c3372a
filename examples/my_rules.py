"""Three ways to write a filter.

outlierbench check examples/my_rules.py
outlierbench run radar --plugin examples/my_rules.py -f cauchy -f iterated-cauchy -f clipped --baseline od-ckf
"""

import numpy as np

import outlierbench as ob


@ob.weight_rule("cauchy", tune={"c": (0.5, 20)})
def cauchy(distance2, c=3.0):
    """Cauchy's weight for the whole measurement."""
    return 1 / (1 + distance2 / c**2)


@ob.update_rule("iterated-cauchy", tune={"c": (0.5, 20)})
def iterated_cauchy(step, c=3.0, iterations=3):
    """The same weight, from the misfit that the posterior expects. Built from `step.update`, it is vectorised."""
    step.update(1.0)
    for _ in range(iterations - 1):
        step.update(1 / (1 + step.misfit() / c**2))


@ob.update_rule("clipped", tune={"limit": (1.0, 10)})
def clipped(step, limit=3.0):
    """A whole update in NumPy, with an `if` on data: a long innovation is cut to `limit` standard deviations."""
    S = step.U + step.R
    K = step.C @ np.linalg.inv(S)
    length = np.sqrt(step.residual @ np.linalg.solve(S, step.residual))
    weight = 1.0
    if length > limit:
        weight = limit / length
    return step.prior_mean + weight * (K @ step.residual), step.prior_cov - weight * (K @ S @ K.T), weight
