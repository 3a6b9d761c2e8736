"""Numbers and lists in messages."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    """A number with its noun, as in ``1,200 files``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_of(names: Sequence[str], shown: int = 5) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
