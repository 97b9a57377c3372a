"""What an experiment asks of the place where finished work is kept."""

from typing import Any, TypeAlias

Place: TypeAlias = tuple[str, int, str]
"""The kind of work, "score" or "tuning", the index of the cell, and the label."""
Arrays: TypeAlias = dict[str, Any]


class Memory:
    """This one keeps nothing. `given` is what the work depends on beside the scenario as it was asked for."""

    def recall(self, place: Place, given: object = None) -> Arrays | None:
        """What was kept, if anything."""
        return None

    def keep(self, place: Place, arrays: Arrays, given: object = None) -> None:
        """Save finished work."""

    def tell(self) -> None:
        """Say how much was recalled."""


NOTHING = Memory()
