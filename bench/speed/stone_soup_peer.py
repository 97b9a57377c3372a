"""Stone Soup's cubature filter on the radar model."""

import datetime

import numpy as np
from stonesoup.models.measurement.nonlinear import CartesianToBearingRange
from stonesoup.models.transition.nonlinear import ConstantTurn
from stonesoup.predictor.kalman import CubatureKalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import CubatureKalmanUpdater

import outlierbench as ob


def stone_soup_ckf(model: ob.Model, measurements: np.ndarray) -> np.ndarray:
    """Means (runs, steps, 5) for measurements (runs, steps, 2)."""
    q1, q2, start = model.parameters["q1"], model.parameters["q2"], datetime.datetime(2000, 1, 1)
    predictor = CubatureKalmanPredictor(ConstantTurn(np.array([q1, q1]), q2))
    sensor = CartesianToBearingRange(ndim_state=5, mapping=(0, 2), noise_covar=model.R[::-1, ::-1])
    updater, means = CubatureKalmanUpdater(sensor), np.empty((*measurements.shape[:2], 5))
    for run, step in np.ndindex(measurements.shape[:2]):
        if step == 0:
            state = GaussianState(model.x0, model.p0, timestamp=start)
        now, (distance, bearing) = start + datetime.timedelta(seconds=(step + 1) * model.dt), measurements[run, step]
        detection = Detection([Bearing(bearing), distance], timestamp=now, measurement_model=sensor)
        state = updater.update(SingleHypothesis(predictor.predict(state, timestamp=now), detection))
        means[run, step] = state.state_vector.ravel()
    return means
