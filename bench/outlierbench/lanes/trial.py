"""Trying a user's function before a compiled loop relies on it.

Behind an address a wrong length or an exception can only fail a run. In plain Python it names a line.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from outlierbench.lanes.callback import Callback, Rows, apply, bind, select_arguments
from outlierbench.lanes.generator import Generator
from outlierbench.lanes.inspection import explain, in_function, is_users
from outlierbench.lanes.record import first_lane
from outlierbench.lanes.storing import store

_UNTOUCHED = -1.2345e300
_WRITABLE = ("out", "outlier", "memory")


def _plain(value: Any) -> Any:
    if isinstance(value, Generator):
        return np.random.default_rng(0)
    return first_lane(value.array[0] if isinstance(value, Rows) else value)


def _check_shapes(function: Any, result: Any, outputs: list[np.ndarray]) -> None:
    if len(outputs) > 1 and not (isinstance(result, tuple) and len(result) == len(outputs)):
        raise in_function(function, "must return (mean, cov, weight), or nothing after calling step.update")
    for index, (value, out) in enumerate(zip(result if len(outputs) > 1 else [result], outputs, strict=True)):
        try:
            shape = np.shape(np.asarray(value, float))
        except (TypeError, ValueError):
            raise in_function(function, f"must return numbers, not {value!r:.80}") from None
        is_weight = index == 2  # One weight may stand for all components.
        if shape != out.shape and not (shape == () and (out.size == 1 or is_weight)):
            raise in_function(function, f"returns shape {shape} where {out.shape} is expected")


def _run_plain(function: Any, offered: Mapping[str, Any], outputs: list[np.ndarray], work: Sequence[str]) -> None:
    arguments = {name: _plain(value) for name, value in select_arguments(function, offered).items()}
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) and name not in (*_WRITABLE, *work):
            arguments[name] = value.view()
            arguments[name].flags.writeable = False
    if len(outputs) == 1:
        outputs[0][...] = _UNTOUCHED
    try:
        with np.errstate(all="ignore"):
            result = function(**arguments)
    except Exception as error:
        raise explain(error, function.__code__.co_filename) from None
    if result is not None:
        _check_shapes(function, result, outputs)
        store(result, tuple(outputs))
    if (outputs[0] == _UNTOUCHED).any():
        raise in_function(function, f"must return {outputs[0].size} value(s), or fill all of `out`")


def bind_after_trial(
    function: Callable[..., Any],
    offered: Mapping[str, Any],
    outputs: Sequence[Any],
    fill_inputs: Callable[[], object],
    work: Sequence[str] = (),
) -> Callback:
    """`bind`; but a user's function first runs in plain Python, and the compiled one must agree with that.

    `fill_inputs` puts a typical input in the arguments' arrays. `work` names those that are scratch space.
    """
    if not is_users(function):
        return bind(function, offered, outputs)
    views = [_plain(output) for output in outputs]
    fill_inputs()
    _run_plain(function, offered, views, work)
    expected = [view.copy() for view in views]
    callback = bind(function, offered, outputs)
    if not any(isinstance(value, Generator) for value in select_arguments(function, offered).values()):
        fill_inputs()
        apply(callback, 1)
        for view, plain in zip(views, expected, strict=True):
            tolerance = 1e-9 * np.abs(plain[np.isfinite(plain)]).max(initial=0)
            if not np.allclose(view, plain, rtol=1e-6, atol=tolerance, equal_nan=True):
                raise in_function(function, f"gives {view} when compiled but {plain} in Python")
    return callback
