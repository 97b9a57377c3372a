"""The folder that a run writes: where it goes, what made it, and never over another run's."""

import datetime
import hashlib
import importlib.metadata
import inspect
import itertools
import json
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from outlierbench import __version__
from outlierbench.errors import InputError
from outlierbench.experiments.scenario import FORMAT, Scenario
from outlierbench.files import write_atomically
from outlierbench.lanes.cache import digest
from outlierbench.lanes.pack import LANES, processor
from outlierbench.parts import Part

_RECORD = "provenance.json"


def _source_hash(part: Part) -> dict[str, str]:
    code = inspect.unwrap(part.function).__code__
    path = Path(code.co_filename)
    source = path.read_bytes() if path.is_file() else code.co_code + repr(code.co_consts).encode()
    return {"file": path.name, "sha256": hashlib.sha256(source).hexdigest()}


def plugin_hashes(scenario: Scenario) -> dict[str, dict[str, str]]:
    """For each of the user's own parts that the scenario uses, its file and that file's hash."""
    return {part.name: _source_hash(part) for part in scenario.parts() if not part.is_built_in}


def environment(threads: int) -> dict[str, Any]:
    """Versions and hardware."""
    versions = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "scipy")}
    versions = {"outlierbench": __version__, "python": platform.python_version(), **versions}
    return {"versions": versions, "cpu": processor(), "lanes": LANES, "threads": threads}


def run_identity(scenario: Scenario) -> str:
    """Equal for two runs that compute the same numbers."""
    return digest(scenario.to_toml(), plugin_hashes(scenario), __version__)


def new_folder(name: str) -> Path:
    """A folder under results/runs that no other run has."""
    stem = f"{name}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    for attempt in itertools.count(1):
        folder = Path("results", "runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def _previous(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def check_folder(folder: Path, identity: str, force: bool) -> None:
    """Refuse a folder that cannot be made, or that holds files of ours from anything but the same run."""
    blocker = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not blocker.is_dir():
        raise InputError(f"{blocker}: expected a folder, found a file")
    taken = [path.name for pattern in (_RECORD, "scenario.toml", "summary.*") for path in folder.glob(pattern)]
    if taken and not force and identity not in _previous(folder).get("run", ()):
        raise _occupied(folder, taken)


def _occupied(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} holds {', '.join(sorted(names))} from something else; "
        "choose another folder, or overwrite with --force (force=True in Python)"
    )


def write_folder(
    folder: Path, files: Mapping[str, bytes], run: list[str], provenance: Mapping[str, Any], force: bool
) -> None:
    """Write `files` and their provenance. `run` holds the identities of the scenarios that give these results."""
    check_folder(folder, run[0], force)
    before = {Path(name).name for name in _previous(folder).get("files", ())}
    foreign = [name for name in files if name not in before and (folder / name).exists()]
    if foreign and not force:
        raise _occupied(folder, foreign)
    record = {"format": FORMAT, **provenance, "run": run, "files": sorted(files)}
    for name, content in {_RECORD: json.dumps(record, indent=2).encode() + b"\n", **files}.items():
        write_atomically(folder / name, content)
    for name in before - files.keys():  # A figure of the old run would pass for one of the new.
        (folder / name).unlink(missing_ok=True)
