"""Finding the audio files that a folder holds or a listing names."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

STATE_FOLDER = ".tetrasim"  # marks a folder that `tetrasim corpus` wrote
_SUFFIXES = (
    *(".wav", ".wave", ".flac", ".sph", ".nist", ".wv1", ".wv2", ".aif", ".aiff", ".aifc", ".au"),
    *(".snd", ".caf", ".w64", ".rf64", ".mp3", ".mp2", ".ogg", ".oga", ".opus", ".m4a", ".mp4"),
    *(".aac", ".amr", ".webm", ".mka", ".wma", ".wv", ".ape", ".shn"),
)


def is_audio_name(name: str) -> bool:
    """Whether a file's name says that it is audio."""
    return name.lower().endswith(_SUFFIXES)


def walk(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder of a tree, as a prefix such as ``a/b/``, with its files' names, all sorted.

    Links are followed. Hidden names are left out, and so are corpora that tetrasim wrote inside.
    """
    pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
    while pending:
        prefix, ancestors = pending.pop()
        real = os.path.realpath(root / prefix)
        if real in ancestors:  # a link back up
            continue
        with os.scandir(real) as scan:
            entries = sorted((entry.name, entry.is_dir()) for entry in scan)
        if prefix and (STATE_FOLDER, True) in entries:
            continue
        entries = [entry for entry in entries if not entry[0].startswith((".", "__MACOSX"))]
        yield prefix, [name for name, is_folder in entries if not is_folder]
        folders = [name for name, is_folder in reversed(entries) if is_folder]
        pending += [(f"{prefix}{name}/", (*ancestors, real)) for name in folders]


class Locator:
    """Turns a listing's paths into absolute ones.

    Toolkits differ in what a relative path starts from. It is the first of `folders` in which a
    listed file is found, and from then on stays the same.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = [os.path.join(os.path.realpath(folder), "") for folder in folders]

    def __call__(self, path: str) -> str:
        if "\\" in path and not os.path.exists(os.path.join(self._folders[0], path)):
            path = path.replace("\\", "/")  # written on Windows
        if os.path.isabs(path):
            return path
        if len(self._folders) > 1:
            found = [folder for folder in self._folders if os.path.exists(folder + path)]
            self._folders = found[:1] or self._folders
        return self._folders[0] + path
