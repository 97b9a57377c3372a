"""Reading a user's text file."""

from pathlib import Path

import charset_normalizer

from outlierbench.errors import InputError

MAX_BYTES = 2**31 - 1


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, in UTF-16 with a byte-order mark, or in Windows-1252."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: {path.stat().st_size:,} bytes; the limit is {MAX_BYTES:,}")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match)[:1000]:
        raise InputError(f"{path}: expected text, not a workbook or an archive; save it as UTF-8 text")
    return str(match)
