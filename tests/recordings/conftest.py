import numpy as np
import pandas as pd
import pytest

import outlierbench as ob


@pytest.fixture(scope="session")
def radar_log():
    """A simulated track as a user's table: far from the model's x0, at uneven times, with one component missing."""
    scenario = ob.load("radar", {"runs": 1, "steps": 90, "model.dt": 0.5, "model.x0": [3000, -30, -4000, 40, 0.01]})
    data, kept = ob.simulate(scenario), np.sort(np.random.default_rng(0).choice(90, 60, replace=False))
    columns = {"time": data.times, "range": data.measurements[0, :, 0], "bearing": data.measurements[0, :, 1]}
    log = pd.DataFrame(columns | {"true_x": data.states[0, :, 0], "true_y": data.states[0, :, 2]}).round(4)
    log.loc[kept[20], "bearing"] = np.nan
    return log.iloc[kept].reset_index(drop=True)
