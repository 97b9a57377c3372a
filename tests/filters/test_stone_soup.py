import numpy as np

import outlierbench as ob
from speed.stone_soup_peer import stone_soup_ckf


def test_the_ckf_agrees_with_stone_soup_away_from_the_cut():
    scenario = ob.load("radar", {"runs": 2, "noise.ratio": 0, "model.x0": [10000, 10, 5000, -5, -0.053]})
    measurements = ob.simulate(scenario).measurements
    ours = ob.estimate(scenario.model, measurements, "ckf").mean
    assert np.abs(ours - stone_soup_ckf(scenario.model, measurements))[..., [0, 2]].max() < 0.05
