"""What a user says about a corpus, where its listing cannot."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Reading(NamedTuple):
    """The options of every command that reads a corpus."""

    columns: Mapping[str, str] = {}  # a table's name for each role
    root: Path | None = None  # where relative paths start
    audio_channel: int | None = None
    raw_rate: int | None = None
    allow_shell: bool = False
    allow_urls: bool = False
