import numpy as np
import pytest

from density.reference import periodic, textbook
from outlierbench.density.densest import densest_sample, work_size
from outlierbench.lanes.compiling import kernel


def densest(points, weights, bandwidths, periods):
    work = np.full(work_size(len(points)), np.nan)
    return densest_sample(points.copy(), weights, np.array(bandwidths, float), np.array(periods, float), work)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("ring", [None, 0, -1])
@pytest.mark.parametrize("stray", [0, 1e6])
def test_the_chosen_sample_is_nearly_the_densest(dimensions, ring, stray):
    rng = np.random.default_rng(dimensions)
    points, weights = rng.normal(size=(600, dimensions)), rng.random(600)
    points[:250] = 0.4 * points[:250] + 3
    points[0] += stray
    periods, images, wrapped = np.zeros(dimensions), {}, points.copy()
    if ring is not None:
        periods[ring], images = 6.0, {ring % dimensions: periodic(6, 1)}
        wrapped[:, ring] = (points[:, ring] + 3) % 6 - 3  # The seam splits the tight cluster.
    exact = textbook(wrapped, weights, 0.3, wrapped, images)
    assert exact[densest(wrapped, weights, [0.3] * dimensions, periods)] > 0.9 * exact.max()


@pytest.mark.parametrize("turn", np.linspace(0, 6, 13))
def test_the_seam_favours_no_direction(turn):
    points = np.r_[0.0, np.linspace(0, 6, 300, endpoint=False), [turn] * 6, [turn + 3] * 4][:, None]
    found = points[densest(points, np.ones(len(points)), [0.2], [6]), 0]
    assert abs((found - turn + 3) % 6 - 3) < 0.1


@pytest.mark.parametrize("bandwidth", [1e-12, 1.0, 1e6])
def test_a_collapsed_cloud(bandwidth):
    points = np.r_[np.zeros((1, 3)), np.full((9, 3), 2.5)]
    assert densest(points[1:], np.ones(9), [bandwidth] * 3, [0, 0, 6]) == 0
    assert densest(points, np.ones(10), [bandwidth] * 3, [0, 0, 6]) == 1 or bandwidth > 1


@pytest.mark.parametrize(("bad", "bandwidth"), [(np.nan, 1), (np.inf, 1), (0, 0), (0, np.nan)])
def test_unusable_input_gives_minus_one(bad, bandwidth):
    assert densest(np.array([[0.0, 1], [bad, 2]]), np.ones(2), [bandwidth, 1], [0, 0]) == -1


def test_a_kernel_can_call_it():
    @kernel
    def caller(points, weights, bandwidths, periods, work):
        return densest_sample(points, weights, bandwidths, periods, work)

    points = np.array([[0.0, 0], [5, 5], [5.1, 5], [9, 0]])
    assert caller(points, np.array([1.1, 1, 1, 1.1]), np.ones(2), np.zeros(2), np.empty(work_size(4))) in (1, 2)
