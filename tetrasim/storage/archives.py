"""Stored arrays with a format version: models and codebooks. Nothing in them is unpickled."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tetrasim.errors import FormatError, TetrasimError
from tetrasim.storage.files import AnyPath, atomic_write
from tetrasim.storage.versions import check_version


def save_archive(
    path: AnyPath, kind: str, version: int, facts: dict[str, Any], arrays: dict[str, Any]
) -> None:
    """Write a NumPy .npz file, whose member `about` is JSON."""
    about = json.dumps({"kind": kind, "version": version, **facts}).encode()
    with atomic_write(path) as file:
        np.savez_compressed(file, about=np.frombuffer(about, np.uint8), **arrays)


@contextmanager
def open_archive(path: AnyPath, kind: str, version: int) -> Iterator[tuple[dict[str, Any], Any]]:
    """The facts and arrays. Whatever is missing or misshapen, also in the body, is a `FormatError`."""
    with open(path, "rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file))
            facts = json.loads(arrays.pop("about").tobytes())
            if facts["kind"] != kind:
                raise ValueError(kind)
            check_version(path, facts["version"], version)
            yield facts, arrays
        except TetrasimError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError):
            raise FormatError(f"{path}: not a tetrasim {kind} file, or a damaged one") from None
