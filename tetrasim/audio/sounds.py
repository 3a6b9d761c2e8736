"""The recordings that stages draw on: noises and impulse responses."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tetrasim.audio.finding import Locator, is_audio, walk
from tetrasim.audio.reading import open_audio, read_audio
from tetrasim.errors import AudioError, FormatError
from tetrasim.storage.files import cached_until_changed
from tetrasim.storage.text import read_json_rows

_CHECKED_AT_ONCE = 100  # of a large collection; the rest are checked when they are drawn
_SILENT = "holds only silence"


def _listed(manifest: Path) -> Iterator[str]:
    for place, row in read_json_rows(manifest):
        name = row.get("audio_filename", row.get("audio_filepath"))
        if not name or not isinstance(name, str) or "\0" in name:
            raise FormatError(f"{manifest}, {place}: needs a path under audio_filepath")
        if row.get("offset") or type(row.get("channel_selector", row.get("channel"))) is int:
            raise FormatError(
                f"{manifest}, {place}: names a part of a file, but a stage plays whole files; "
                "save that part as a file"
            )
        yield name


@cached_until_changed
def collection(path: Path) -> list[Path]:
    """The audio files that a path stands for: itself, a folder's, or a JSONL manifest's."""
    if path.is_dir():
        folders = ((path / prefix, names) for prefix, names in walk(path))
        files = [f / name for f, names in folders for name in names if is_audio(f, name)]
    elif path.suffix.lower() in (".jsonl", ".json", ".gz"):
        locate = Locator([path.parent, Path()], each=True)
        files = [Path(locate(name)) for name in sorted(set(_listed(path)))]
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
