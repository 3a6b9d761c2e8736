"""What a table's columns mean."""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tetrasim.errors import CorpusError

Names = Mapping[str, tuple[str, ...]]

# For each role, the names that it is known by. The first that a table has is taken.
KNOWN: Names = {
    "audio": (
        "audio_filename", "audio_filepath", "file_name", "audio_file_name", "wav", "path",
        "audio", "audio_path", "audio_file", "wav_path", "wav_file", "wav_filename",
        "filename", "filepath", "file_path", "file",
    ),
    "text": (
        "sentence", "transcription", "text", "transcript", "text_filepath", "normalized_text",
        "wrd", "words", "txt", "src_text", "tgt_text", "raw_text",
    ),
    "id": ("id", "key", "utt_id", "utterance_id", "uttid", "utt"),
    "speaker": ("client_id", "speaker_id", "speaker", "spk_id", "spk", "speaker_name"),
    "start": ("offset", "start", "start_time", "begin", "begin_time"),
    "end": ("end", "stop", "end_time"),
    "duration": ("duration",),
    "channel": ("channel_selector", "channel"),
}  # fmt: skip
TEXT_FILE = "text_filepath"


class Columns(NamedTuple):
    """A table's own name for each role that it has."""

    audio: str | None
    text: str | None
    id: str | None
    speaker: str | None
    start: str | None
    end: str | None
    duration: str | None
    channel: str | None


@functools.lru_cache(maxsize=1024)
def usual(name: str) -> str:
    """A column's name without the differences that do not matter."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def names_a_file(name: str) -> bool:
    """Whether Hugging Face's datasets loads the files that a column of this name lists."""
    return f"_{usual(name)}".endswith(("_file_name", "_file_names"))


def is_audio_column(name: str) -> bool:
    return usual(name) in KNOWN["audio"] or usual(name).endswith("_file_name")


def is_known(name: str) -> bool:
    return any(usual(name) in names for names in KNOWN.values())


def with_given(known: Names, given: Mapping[str, str]) -> Names:
    """The user's names replace the known ones. An empty one means that no column has the role."""
    if unknown := set(given) - set(KNOWN):
        raise CorpusError(
            f"--column: unknown role {min(unknown)!r}; choose from {', '.join(KNOWN)}"
        )
    return {**known, **{role: (usual(name),) * bool(name) for role, name in given.items()}}


def find_columns(names: Iterable[str], known: Names) -> Columns:
    own = {usual(name): name for name in reversed(list(names))}
    return Columns(*(next((own[n] for n in known[role] if n in own), None) for role in KNOWN))
