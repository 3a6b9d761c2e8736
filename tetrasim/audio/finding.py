"""Finding the audio files that a folder holds or a listing names."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

STATE_FOLDER = ".tetrasim"  # marks a folder that `tetrasim corpus` wrote
# Files without a header, by suffix: their coding, and their rate where the suffix implies one.
HEADERLESS: dict[str, tuple[str, int | None]] = {
    **dict.fromkeys((".raw", ".pcm"), ("PCM_16", None)),
    **dict.fromkeys((".ul", ".ulaw", ".mulaw"), ("ULAW", 8000)),
    **dict.fromkeys((".al", ".alaw"), ("ALAW", 8000)),
    ".sln": ("PCM_16", 8000),
    ".sln16": ("PCM_16", 16000),
    ".gsm": ("GSM610", 8000),
    ".g722": ("g722", 16000),
    ".g729": ("g729", 8000),
}
SUFFIXES = (
    ".wav", ".wave", ".flac", ".sph", ".nist", ".wv1", ".wv2", ".aif", ".aiff", ".aifc", ".au",
    ".snd", ".caf", ".w64", ".rf64", ".mp3", ".mp2", ".ogg", ".oga", ".opus", ".m4a", ".mp4",
    ".aac", ".amr", ".webm", ".mka", ".wma", ".wv", ".ape", ".shn", ".3gp", ".3ga", ".3g2",
    ".awb", ".spx", ".ac3", ".m4b", ".mov", ".mkv", ".avi", ".asf", ".wmv", ".flv", ".mpg",
    ".mpga", ".tta", ".voc", ".dss", ".qcp", ".ts",
    *HEADERLESS,
)  # fmt: skip
_HEADER = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|FORM....AIF|fLaC|OggS|NIST_1A|#!AMR|\.snd|caff|ID3[\2-\4]\0",
    re.DOTALL,
)
_UNTELLING_NAME = re.compile(r"[^.]*|.*\.(\d+|dat|bin|rec)", re.IGNORECASE | re.DOTALL)
_URL = re.compile(r"[A-Za-z][\w+.-]+://")
_MOST_FOLDERS = 100_000


def is_audio_name(name: str) -> bool:
    """Whether a file's name says that it is audio."""
    return name.lower().endswith(SUFFIXES)


def has_audio_header(head: bytes) -> bool:
    """Whether these first bytes of a file leave no doubt that it is audio."""
    return _HEADER.match(head) is not None


def is_audio(folder: Path, name: str) -> bool:
    """Whether a file is audio: by its name or, where that says nothing, by its first bytes."""
    if is_audio_name(name):
        return True
    if not _UNTELLING_NAME.fullmatch(name) or not (folder / name).is_file():
        return False
    with open(folder / name, "rb") as file:
        return has_audio_header(file.read(12))


def _kind(entry: os.DirEntry[str]) -> str:
    if entry.is_dir():
        return "folder"
    return "file" if entry.is_file() or not os.path.exists(entry) else "special"


def walk(
    root: Path, skipped: Callable[[str, str], None] = lambda *_: None
) -> Iterator[tuple[str, list[str]]]:
    """Each folder of a tree, as a prefix such as ``a/b/``, with its files' names, all sorted.

    Links are followed. Hidden names are left out, and so are pipes, devices and corpora that
    tetrasim wrote inside. `skipped` is given the path and the reason of any that might be missed.
    """
    pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
    while pending:
        prefix, ancestors = pending.pop()
        real = os.path.realpath(root / prefix)
        if real in ancestors:  # a link back up
            continue
        with os.scandir(real) as scan:
            entries = sorted((entry.name, _kind(entry)) for entry in scan)
        if prefix and (STATE_FOLDER, "folder") in entries:
            skipped(prefix, "a corpus that tetrasim wrote")
            continue
        files, folders = list[str](), list[str]()
        for name, kind in entries:
            if name.startswith(("._", "__MACOSX", STATE_FOLDER)):
                continue
            if name.startswith("."):
                if kind == "folder" or is_audio_name(name):
                    skipped(prefix + name, "hidden")
            elif kind == "special":
                skipped(prefix + name, "a pipe or a device")
            else:
                (folders if kind == "folder" else files).append(name)
        yield prefix, files
        pending += [(f"{prefix}{name}/", (*ancestors, real)) for name in reversed(folders)]


class Locator:
    """Turns a listing's paths into absolute ones.

    Toolkits differ in what a relative path starts from. It is the first of `folders` in which a
    listed file is found. From then on it stays the same, so that a missing file is not made up for
    by a namesake, unless `each` asks for NeMo's way of looking anew for each file.
    """

    def __init__(self, folders: Sequence[Path], *, each: bool = False) -> None:
        whole = (os.path.join(os.path.realpath(folder), "") for folder in folders)
        self._folders, self._each = list(dict.fromkeys(whole)), each
        self._holders: dict[str, list[str]] = {}

    def __call__(self, path: str) -> str:
        if "://" in path and _URL.match(path):
            return path
        if "\\" in path and not os.path.exists(os.path.join(self._folders[0], path)):
            path = path.replace("\\", "/")  # written on Windows
        if path.startswith("~") and not os.path.exists(self._folders[0] + path):
            path = os.path.expanduser(path)
        if os.path.isabs(path):
            return path
        folders = self._with_subfolder(path.rpartition("/")[0])
        if len(folders) > 1:
            folders = [folder for folder in folders if os.path.exists(folder + path)]
        if folders and not self._each:
            self._folders = folders[:1]
        return (folders or self._folders)[0] + path

    def _with_subfolder(self, name: str) -> list[str]:
        """Mostly there is one, which spares a look for each of its files."""
        if not self._each or len(self._folders) == 1:
            return self._folders
        if name not in self._holders:
            if len(self._holders) >= _MOST_FOLDERS:
                self._holders.clear()
            self._holders[name] = [f for f in self._folders if os.path.isdir(f + name)]
        return self._holders[name]
