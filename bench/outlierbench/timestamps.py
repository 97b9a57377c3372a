"""Dates and times as whole nanoseconds, whose differences are exact."""

from typing import Any

import numpy as np

from outlierbench.errors import InputError


def is_stamp(times: Any) -> bool:
    """Whether `times` are dates, durations or text rather than numbers."""
    first = np.asarray(times).flat[0] if np.size(times) else 0
    return isinstance(first, (str, np.datetime64, np.timedelta64)) or hasattr(first, "resolution")


def nanoseconds(stamps: Any) -> np.ndarray:
    """A sequence of datetimes, durations or ISO 8601 texts as int64. Texts have a zone either all or none."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(stamps, np.ndarray) and stamps.dtype.kind in "Mm":  # Arrow lacks units such as minutes.
        stamps = stamps.astype(f"{stamps.dtype.kind}8[ns]")
    try:
        array = stamps if isinstance(stamps, (pa.Array, pa.ChunkedArray)) else pa.array(stamps)
        if pa.types.is_duration(array.type):
            target = pa.duration("ns")
        elif pa.types.is_temporal(array.type):
            target = pa.timestamp("ns", "UTC")
        else:
            has_zone = pc.match_substring_regex(array[:1], r"[T ].*[Z+-]")[0].as_py()
            target = pa.timestamp("ns", "UTC" if has_zone else None)
        if not array.null_count:
            return np.asarray(array.cast(target).cast(pa.int64()))
        problem = "one is missing"
    except pa.ArrowException as error:
        problem = str(error).partition("\n")[0]
    raise InputError(f"times: expected numbers, datetimes or ISO 8601 text such as 2024-05-31T12:00:00.5; {problem}")
