"""The `outlierbench` command."""

import sys

from outlierbench.cli.commands import app
from outlierbench.errors import InputError


def main() -> None:
    """Run a command. Bad input gives one message and status 2."""
    try:
        app(prog_name="outlierbench")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
