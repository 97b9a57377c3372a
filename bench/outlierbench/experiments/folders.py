"""The folder that a run writes: where it goes, what made it, and never over another run's."""

import contextlib
import datetime
import errno
import itertools
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from outlierbench.errors import InputError
from outlierbench.experiments.environment import environment as environment
from outlierbench.experiments.scenario import FORMAT
from outlierbench.experiments.store import CELLS, cell_files
from outlierbench.files import DRAFTS, Content, discard_drafts, write_together

RECORD = "provenance.json"
RUNS = Path("results", "runs")
_LOCK = ".lock"


def new_folder(name: str) -> Path:
    """A folder under results/runs that no other run has."""
    stem = f"{name}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    for attempt in itertools.count(1):
        folder = RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def read_record(folder: Path) -> dict[str, Any]:
    """A folder's provenance; empty if it has none that can be read."""
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def check_folder(folder: Path, run: str | Collection[str], force: bool) -> None:
    """Refuse a folder that cannot be made, or that holds work of ours which `run`, a name or several, lacks."""
    blocker = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not blocker.is_dir():
        raise InputError(f"{blocker}: expected a folder, found a file")
    if force:
        return
    names, record = {run} if isinstance(run, str) else set(run), read_record(folder)
    taken = [path.name for pattern in (RECORD, "scenario.toml", "summary.*") for path in folder.glob(pattern)]
    if taken and not any(names.issuperset(record[key]) for key in ("run", "run_as_tuned") if record.get(key)):
        raise _occupied(folder, taken)
    if not names.union(record.get("run", ())).issuperset(cell_files(folder).values()):
        raise _occupied(folder, ["unfinished cells"])


def _occupied(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} holds {', '.join(sorted(names))} from something else; "
        "choose another folder, or overwrite with --force (force=True in Python)"
    )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of `folder`. The lock ends with the process, however that ends."""
    lock = filelock.FileLock(folder.resolve() / _LOCK, blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is writing to {folder}; wait for it, or choose another folder") from None
    try:
        discard_drafts([*folder.glob(DRAFTS), *(folder / CELLS).glob(DRAFTS)])
        yield
    finally:
        lock.release()


def _candidates(name: str) -> Iterator[Path]:
    """A scenario's unfinished folders under results/runs, the latest first, and then new ones."""
    for folder in sorted(RUNS.glob("*/"), reverse=True):
        if folder.name.startswith(f"{name}-") and {path.name for path in folder.glob("[!.]*")} <= {CELLS}:
            yield folder
    while True:
        yield new_folder(name)


def _take(stack: contextlib.ExitStack, folder: Path, run: list[str], force: bool) -> Path:
    check_folder(folder, run, force=True)
    with contextlib.ExitStack() as attempt:
        attempt.enter_context(locked(folder))
        check_folder(folder, run, force)
        stack.push(attempt.pop_all())
    return folder


@contextlib.contextmanager
def claimed(out: Path | None, name: str, run: list[str], force: bool) -> Iterator[Path]:
    """`out`, checked and locked; for None, this run's unfinished folder under results/runs, or a new one there."""
    try:
        with contextlib.ExitStack() as stack:
            if out is None:
                for folder in _candidates(name):
                    with contextlib.suppress(InputError):
                        out = _take(stack, folder, run, force=False)
                        break
            else:
                _take(stack, out, run, force)
            assert out is not None
            yield out
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = "what was finished is kept, so make room and run the same command again"
        raise OSError(error.errno, f"cannot write to {out or RUNS}: {error.strerror}; {advice}") from None


def write_folder(
    folder: Path, files: Mapping[str, Content], run: list[str], provenance: Mapping[str, Any], force: bool
) -> None:
    """Write `files` and their provenance. `run` names the work; a folder with any other is refused unless `force`."""
    with contextlib.ExitStack() as stack:
        _take(stack, folder, run, force)
        before = {Path(name).name for name in read_record(folder).get("files", ())}
        foreign = [name for name in files if name not in before and (folder / name).exists()]
        if foreign and not force:
            raise _occupied(folder, foreign)
        record = json.dumps({"format": FORMAT, **provenance, "files": sorted(files), "run": run}, indent=2) + "\n"
        write_together({folder / name: content for name, content in {RECORD: record.encode(), **files}.items()})
        wanted = set(run)
        stale = [path for path, name in cell_files(folder).items() if name not in wanted]
        for path in (*stale, *(folder / name for name in before - files.keys())):  # They would pass for the new run's.
            path.unlink(missing_ok=True)
