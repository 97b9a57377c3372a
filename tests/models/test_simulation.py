import numpy as np
import pytest
from scipy import stats

import outlierbench as ob
import textbook

SD = np.array([2.0, 0.5])


def errors(noise, **overrides):
    """Measurement errors in standard deviations, and the labels."""
    model = {"name": "linear", "F": np.eye(2), "H": np.eye(2), "R": SD**2}
    data = ob.simulate(ob.load("radar", {"runs": 400, "model": model, "noise": noise, **overrides}))
    return (data.measurements - data.states) / SD, data.outliers


def follows(samples, cdf):
    return stats.kstest(samples, cdf).pvalue > 1e-3


@pytest.mark.parametrize("per", ["measurement", "component"])
@pytest.mark.parametrize(
    ("noise", "cdf"),
    [
        ({"name": "gaussian"}, stats.norm.cdf),
        ({"name": "student-t"}, stats.t(3).cdf),
        ({"name": "student-t", "dof": 0.7}, stats.t(0.7).cdf),
        ({"name": "cauchy"}, stats.cauchy.cdf),
        ({"name": "laplace"}, stats.laplace(scale=0.5**0.5).cdf),
        ({"name": "bimodal"}, lambda x: (stats.norm.cdf(x - 5) + stats.norm.cdf(x + 5)) / 2),
    ],
)
def test_laws_without_outlier_labels(noise, cdf, per):
    error, labels = errors(noise | {"per": per})
    assert follows(error[..., 0].ravel(), cdf) and follows(error[..., 1].ravel(), cdf)
    assert not labels.any() if noise["name"] == "gaussian" else labels is None


@pytest.mark.parametrize(
    ("noise", "cdf"),
    [
        ({"name": "mixture", "inflation": 49}, stats.norm(scale=7).cdf),
        ({"name": "clutter"}, stats.uniform(-30, 60).cdf),
        ({"name": "bias"}, stats.exponnorm(10).cdf),
        ({"name": "cauchy"}, stats.cauchy.cdf),
    ],
)
def test_labels_split_outliers_from_nominal_readings(noise, cdf):
    error, labels = errors(noise | {"ratio": 0.3})
    assert (labels[..., 0] == labels[..., 1]).all() and labels.mean() == pytest.approx(0.3, abs=0.01)
    assert follows(error[..., 1][labels[..., 1]], cdf) and follows(error[~labels], stats.norm.cdf)


def test_per_component_means_independent_components():
    _, labels = errors({"per": "component"})
    assert labels.all(axis=2).mean() == pytest.approx(0.2**2, abs=0.005)
    for per, is_shared in (("measurement", True), ("component", False)):
        error, _ = errors({"name": "student-t", "per": per})
        assert (stats.spearmanr(*np.abs(error).reshape(-1, 2).T).statistic > 0.05) == is_shared


@pytest.mark.parametrize("name", ["mixture", "student-t"])
def test_bursts_keep_the_ratio_and_have_their_mean_length(name):
    _, labels = errors({"name": name, "bursts": {"length": 8}}, runs=2000)
    hit = labels[..., 0]
    assert hit.mean() == pytest.approx(0.2, abs=0.015) and hit[:, 0].mean() == pytest.approx(0.2, abs=0.03)
    assert 1 / (1 - hit[:, 1:][hit[:, :-1]].mean()) == pytest.approx(8, rel=0.05)


def test_dropouts_remove_readings_and_change_nothing_else():
    (whole, _), (error, labels) = errors({}), errors({"dropout": True})
    missing = np.isnan(error)
    assert missing.mean() == pytest.approx(0.1, abs=0.01) and not labels[missing].any()
    np.testing.assert_array_equal(error[~missing], whole[~missing])


def test_the_radar_moves_and_is_measured_as_the_paper_says():
    data, problem = ob.simulate(ob.load("radar", {"runs": 300, "steps": 20, "model.dt": 2})), textbook.radar(2.0)
    pushes = (data.states[:, 1:] - np.apply_along_axis(problem.f, 2, data.states[:, :-1], 0)).reshape(-1, 5)
    white = np.linalg.solve(np.linalg.cholesky(problem.Q), pushes.T)
    np.testing.assert_allclose(np.cov(white), np.eye(5), atol=0.06)
    error = data.measurements - np.apply_along_axis(problem.h, 2, data.states)
    assert follows(error[..., 0][~data.outliers[..., 0]] / 50, stats.norm.cdf)
    assert follows(textbook.wrap(error[..., 1][data.outliers[..., 1]]) / 0.04 / 300**0.5, stats.norm.cdf)
    assert np.abs(data.measurements[..., 1]).max() <= np.pi


def test_a_run_depends_only_on_the_seed_and_its_number():
    def simulate(jobs=1, **overrides):
        return ob.simulate(
            ob.load("radar", {"runs": 100, "noise.name": "student-t", **overrides}), jobs=jobs
        ).measurements

    np.testing.assert_array_equal(simulate(runs=37, steps=50, jobs=3), simulate()[:37, :50])
    assert not np.isin(simulate(seed=2), simulate()).any()


def test_all_points_of_a_sweep_see_the_same_draws():
    low, high = (ob.simulate(ob.load("radar", {"runs": 50, "noise.ratio": ratio})) for ratio in (0.1, 0.4))
    np.testing.assert_array_equal(low.states, high.states)
    assert (high.outliers >= low.outliers).all()
    np.testing.assert_array_equal(*(data.measurements[low.outliers == high.outliers] for data in (low, high)))


def test_the_truth_can_depart_from_the_model():
    truth = {"q_scale": 4, "r_scale": 9, "manoeuvres": {"ratio": 0.1, "inflation": 25}, "x0": [100]}
    scenario = ob.load("radar", {"model.name": "linear", "noise.ratio": 0, "truth": truth})
    data = ob.simulate(scenario)
    assert follows(
        np.diff(data.states, axis=1).ravel(), lambda x: 0.9 * stats.norm.cdf(x / 2) + 0.1 * stats.norm.cdf(x / 10)
    )
    assert follows((data.measurements - data.states).ravel(), stats.norm(scale=3).cdf)
    assert data.states[:, 0].mean() == pytest.approx(100, abs=1) and scenario.model.x0 == 0 and scenario.model.Q == 1


def test_a_truth_that_diverges_is_an_error():
    with pytest.raises(ValueError, match="diverges"):
        ob.simulate(ob.load("lorenz96", {"runs": 2, "model.dt": 1}))
