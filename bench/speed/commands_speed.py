"""Whole processes, as a user starts them."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from speed.timing import print_table, seconds


def measure() -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as folder:

        def run(command: str, **environment: str) -> None:
            words = [sys.executable, "-m", "outlierbench", *command.split()]
            subprocess.run(words, cwd=folder, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)

        fresh = partial(run, "reproduce wang", OUTLIERBENCH_CACHE=os.fspath(folder))
        rows = [("reproduce wang, with an empty cache", seconds(fresh, warm_up=False))]
        for command in ("reproduce wang", "run radar", "run radar --set runs=100000", "list", "--help"):
            rows.append((command, seconds(partial(run, command, OUTLIERBENCH_CACHE=os.fspath(folder)), warm_up=False)))
    print_table("Commands", ("outlierbench …", "Time (s)"), rows)
