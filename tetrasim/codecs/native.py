"""Finding codec libraries: in a Python wheel that bundles them, or else on the system."""

import ctypes
import ctypes.util
import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tetrasim.errors import NotInstalledError


def bundled_library(name: str, package: str) -> str | None:
    """Where the tools that build wheels for Linux, Windows and macOS put a package's libraries."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return None
    home = Path(spec.origin).parent
    beside = home.parent / f"{package}.libs", home.parent / f"{package}.dylibs"
    folders = *beside, home / ".dylibs", home
    found = (path for folder in folders for path in folder.glob(f"lib{name}[-.]*"))
    return next(map(str, found), None)


@functools.cache
def find_library(name: str, package: str, advice: str) -> str:
    """What to hand to `ctypes.CDLL`. A wheel's copy comes first: it is the same everywhere."""
    found = bundled_library(name, package) or ctypes.util.find_library(name)
    if found is None:
        raise NotInstalledError(f"the library lib{name} is not installed; {advice}")
    try:
        ctypes.CDLL(found)
    except OSError as error:
        raise NotInstalledError(
            f"the library lib{name} does not load ({error}); {advice}"
        ) from None
    return found


def bind(path: str, signatures: dict[str, str]) -> ctypes.CDLL:
    """Load a library. A signature is ``"arguments>result"``: p a pointer, i an int, s a string."""
    kinds = {"p": ctypes.c_void_p, "i": ctypes.c_int, "s": ctypes.c_char_p, "": None}
    library = ctypes.CDLL(path)
    for name, signature in signatures.items():
        arguments, result = signature.split(">")
        function = getattr(library, name)
        function.argtypes = [kinds[a] for a in arguments]
        function.restype = kinds[result]
    return library


def row_addresses(rows: np.ndarray) -> range:
    """The address of each row of a C-contiguous array, which the caller must keep alive."""
    size = rows.shape[1] * rows.itemsize
    return range(rows.ctypes.data, rows.ctypes.data + len(rows) * size, size)


def call_by_rows(function: Callable[..., object], state: int, *arrays: np.ndarray) -> None:
    """Call ``function(state, a row of each array)`` for every row."""
    for rows in zip(*map(row_addresses, arrays), strict=True):
        function(state, *rows)
