import numpy as np
import pytest

from outlierbench.lanes.inspection import leading_elements_used


def unpacks(x):
    east, _, north, _speed, _rate = x
    return np.hypot(east, north)


def aliases(x):
    y = x
    return y[3]


def rebinds(x, t):
    if t > 3:
        x = x[2:]
    return x[0]


def loops(x):
    i, total = 0, 0.0
    while i < 4:
        total, i = total + x[i], i + 1
    return total


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x[0] + x[2], 3),
        (lambda x, t: x[4] if t > 50 else x[0], 5),
        (unpacks, 3),
        (lambda x: x[-1], None),
        (lambda x: x[:2], None),
        (lambda x: np.sum(x), None),
        (lambda x: [x[i] for i in range(3)], None),
        (lambda x: x, None),
        (aliases, None),
        (rebinds, None),
        (loops, None),
    ],
)
def test_only_plain_constant_indices_narrow_what_is_read(function, expected):
    assert leading_elements_used(function, "x") == expected
