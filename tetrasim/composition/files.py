"""Presets and channel files."""

import os
from pathlib import Path
from typing import Any

from tetrasim.errors import ChannelError, naming
from tetrasim.settings.names import plain
from tetrasim.settings.tables import read_toml
from tetrasim.storage.files import AnyPath
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
PRESETS = dict(sorted((p.stem, p) for p in (Path(__file__).parents[1] / "presets").glob("*.toml")))


def preset_name(source: object) -> str | None:
    """The preset that a text names, if any. A `Path` is always a file."""
    return name if isinstance(source, str) and (name := plain(source)) in PRESETS else None


def channel_file(source: AnyPath, folder: Path = Path()) -> Path:
    """The file of a preset's name, or of a path that starts at `folder`."""
    if name := preset_name(source):
        return PRESETS[name]
    path = folder / os.path.expanduser(source)
    if not os.path.exists(path):
        raise ChannelError(
            f"{source}: no such file or preset; the presets are {', '.join(PRESETS)}"
        )
    return path


def read_stages(path: Path) -> list[Any]:
    """The tables of a channel file."""
    document = read_toml(path)
    check_version(path, document.get("version"), FORMAT_VERSION)
    with naming(path):
        if unknown := set(document) - {"version", "description", "stage"}:
            raise ChannelError(f"unknown field {min(unknown)!r}; each stage begins with [[stage]]")
        if not isinstance(tables := document.get("stage", []), list):
            raise ChannelError("each stage begins with [[stage]], in double brackets")
    return tables
