"""A filter from another library: FilterPy's unscented filter, on the radar model.

pip install filterpy
outlierbench run radar --plugin examples/my_library.py -f filterpy-ukf -f ckf --set runs=50
"""

import numpy as np
from filterpy.kalman import MerweScaledSigmaPoints, UnscentedKalmanFilter

import outlierbench as ob


def difference(a, b):
    return np.array([a[0] - b[0], ob.wrap(a[1] - b[1])])


def average(readings, weights):
    return readings[0] + weights @ np.array([difference(reading, readings[0]) for reading in readings])


@ob.python_filter("filterpy-ukf")
def filterpy_ukf(measurements, model, alpha=1.0):
    """FilterPy's UKF."""
    points = MerweScaledSigmaPoints(model.n, alpha, beta=2.0, kappa=1.0)
    move, measure = model.system.move, model.system.measure
    ukf = UnscentedKalmanFilter(
        model.n, model.m, model.dt, hx=measure, fx=move, points=points, z_mean_fn=average, residual_z=difference
    )
    ukf.x, ukf.P, ukf.Q, ukf.R = model.x0.copy(), model.p0.copy(), model.Q, model.R
    means = []
    for measurement in measurements:
        ukf.predict()
        if not np.isnan(measurement).any():
            ukf.update(measurement)
        means.append(ukf.x.copy())
    return np.array(means)
