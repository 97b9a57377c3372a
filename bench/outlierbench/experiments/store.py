"""Finished work, a file for each filter in each cell, so that a run resumes where it stopped."""

import io
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from outlierbench.errors import note
from outlierbench.experiments.folders import CELLS, cell_files
from outlierbench.experiments.identity import Identity
from outlierbench.experiments.memory import Arrays, Memory, Place
from outlierbench.files import write_atomically
from outlierbench.lanes.cache import digest


def _read(path: Path) -> Arrays | None:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except Exception:  # The checksums catch damage, which the readers report in many ways.
        return None


class Store(Memory):
    """Keeps work in `folder`. What is missing there may be taken from the `earlier` folders."""

    def __init__(
        self, folder: Path, identity: Identity, environment: Mapping[str, Any], earlier: Sequence[Path] = ()
    ) -> None:
        self._folder, self._identity, self._reused = folder / CELLS, identity, Counter[str]()
        self._environment = digest({key: value for key, value in environment.items() if key != "threads"})
        self._copies: dict[str, list[Path]] = {}
        wanted = set(identity.run) - identity.unstable
        for other in (folder, *earlier):
            for path, name in cell_files(other).items():
                if name in wanted:
                    self._copies.setdefault(path.name, []).append(path)

    def _path(self, place: Place, given: object) -> Path:
        return self._folder / f"{self._identity.names[place]}-{digest(self._environment, given)}.npz"

    def recall(self, place: Place, given: object = None) -> Arrays | None:
        path = self._path(place, given)
        for copy in self._copies.get(path.name, ()):
            if arrays := _read(copy):
                if copy != path:
                    self.keep(place, arrays, given)
                self._reused[place[0]] += 1
                return arrays
        return None

    def keep(self, place: Place, arrays: Arrays, given: object = None) -> None:
        np.savez(buffer := io.BytesIO(), **arrays)
        write_atomically(self._path(place, given), buffer.getvalue())

    def tell(self) -> None:
        asked, notes = Counter(kind for kind, _, _ in self._identity.names), []
        if self._reused:
            shares = " and ".join(f"{count:,} of {asked[kind]:,} {kind}s" for kind, count in self._reused.items())
            notes.append(f"reused {shares}; --fresh computes them anew")
        if self._identity.unstable:
            notes.append("a part of yours depends on something that cannot be read, so it is never reused")
        with tqdm.external_write_mode(sys.stderr):
            for text in notes:
                note(text)
