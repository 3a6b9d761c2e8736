"""What every format of transcripts is read into."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Passage(NamedTuple):
    """An utterance with an `id`, or words that are known by their recording and time, or both."""

    text: str
    id: str | None = None
    speaker: Any = None
    recording: str | None = None
    side: str = ""  # of a call
    start: float = 0.0
    end: float = 0.0
    utterance: Any = None  # if it is from a corpus


class Transcript(NamedTuple):
    """The passages of a file or a folder."""

    path: Path
    format: str
    passages: list[Passage]
    omissions: Sequence[str] = ()  # what a corpus leaves out

    @property
    def is_nist(self) -> bool:
        return self.format in ("trn", "stm", "ctm")

    @property
    def is_named_by_file(self) -> bool:
        """Whether it is of one recording, which only the file's own name tells."""
        return self.format in ("srt", "vtt", "whisper")
