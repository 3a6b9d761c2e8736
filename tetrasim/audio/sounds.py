"""The recordings that stages draw on: noises and impulse responses."""

from pathlib import Path

import numpy as np

from tetrasim.audio.finding import Locator, is_audio_name, walk
from tetrasim.audio.reading import open_audio, read_audio
from tetrasim.core.errors import AudioError, FormatError
from tetrasim.core.files import cached_until_changed
from tetrasim.core.text import read_json_rows

_CHECKED_AT_ONCE = 100  # of a large collection; the rest are checked when they are drawn
_SILENT = "holds only silence"


@cached_until_changed
def collection(path: Path) -> list[Path]:
    """The audio files that a path stands for: itself, a folder's, or a JSONL manifest's."""
    if path.is_dir():
        names = [prefix + name for prefix, found in walk(path) for name in found]
        files = [path / name for name in filter(is_audio_name, names)]
    elif path.suffix.lower() in (".jsonl", ".json", ".gz"):
        locate = Locator([path.parent, Path()])
        listed = {str(row.get("audio_filepath", "")) for _, row in read_json_rows(path)}
        if "" in listed:
            raise FormatError(f"{path}: each line needs a path under audio_filepath")
        files = [Path(locate(name)) for name in sorted(listed)]
    else:
        files = [path]
    if not files:
        raise FormatError(f"{path}: holds no audio")
    for file in files[:_CHECKED_AT_ONCE]:
        with open_audio(file) as stream:
            if not any(block.any() for block in stream):
                raise AudioError(_SILENT)
    return files


def read_sound(path: Path, rate: int | None = None) -> tuple[np.ndarray, int]:
    """Like `read_audio`, but silence is refused."""
    x, rate = read_audio(path, rate)
    if not x.any():
        raise AudioError(f"{path}: {_SILENT}")
    return x, rate
