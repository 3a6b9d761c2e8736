"""The four trained tables of the codec, and the JSON files that hold them."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tetrasim.errors import FormatError, NotInstalledError
from tetrasim.settings.tables import NameOrPath
from tetrasim.storage.files import AnyPath, cached_until_changed, user_folder, write_bytes
from tetrasim.storage.text import read_text
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
# Each table's shape, and the divisor of the integers that it is stored as.
TABLES = {
    "lsp_codebook_1": ((256, 3), 32768),
    "lsp_codebook_2": ((512, 3), 32768),
    "lsp_codebook_3": ((512, 4), 32768),
    "gain_codebook": ((64, 2), 256),
}
_BUILTIN = Path(__file__).with_name("builtin.json")
_ETSI_DIGEST = "6acd2a4c80d2ec8520447fa38f59c232db351795464d11dd2001ea2b05ce7a76"
_MAX_FILE_BYTES = 4 << 20
_MAX_GAIN_STEP = 64  # in log2 of energy; real ones stay under 30


class CodebookSource(NameOrPath):
    """Where codebooks come from."""

    names = ("builtin", "etsi")


class Codebooks:
    """Three tables of LSP cosines, and one of (pitch, pulse) errors in predicted log2 energy."""

    def __init__(self, tables: Mapping[str, np.ndarray]) -> None:
        self.tables = {name: np.array(tables[name], np.float32, order="C") for name in TABLES}
        for name, table in self.tables.items():
            if table.shape != TABLES[name][0]:
                raise ValueError(f"{name} has the shape {table.shape}, not {TABLES[name][0]}")
            bound = _MAX_GAIN_STEP if name == "gain_codebook" else 1
            if not (abs(table) < bound).all():
                raise ValueError(f"{name} has values beyond ±{bound}")
        *lsp, gain = self.tables.values()
        self.lsp = tuple(lsp)
        self.gain_columns = np.ascontiguousarray(gain.T)

    def digest(self) -> str:
        """A hash of the values."""
        return hashlib.sha256(b"".join(t.tobytes() for t in self.tables.values())).hexdigest()

    def save(self, path: AnyPath) -> None:
        """Write them as JSON, a table to a line."""
        lines = [f'"version": {FORMAT_VERSION}']
        for name, (_, divisor) in TABLES.items():
            values = np.rint(self.tables[name] * divisor).astype(int).tolist()
            table = msgspec.json.encode({"divisor": divisor, "values": values}).decode()
            lines.append(f'"{name}": {table}')
        write_bytes(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def imported_file() -> Path:
    """Where ETSI's codebooks are kept once the user has imported them."""
    return user_folder() / "etsi.json"


def import_codebooks(package: AnyPath) -> None:
    """Check ETSI's codebooks and keep them, for ``codebooks = "etsi"``."""
    _checked_as_etsi(load_codebooks(Path(package)), package).save(imported_file())


def load_codebooks(source: AnyPath) -> Codebooks:
    """Codebooks by name (``builtin``, ``etsi``), from a JSON file, or from ETSI's zip or folder."""
    if source == "builtin":
        return _builtin()
    if source != "etsi":
        path = Path(source)
        return (_read_package if path.is_dir() or path.suffix.lower() == ".zip" else _read)(path)
    if not imported_file().exists():
        raise NotInstalledError(
            "ETSI's codebooks have not been imported; get en_30039502v010301p0.zip from etsi.org "
            "and run `tetrasim codec import` on it, or choose the codebooks builtin"
        )
    return _checked_as_etsi(_read(imported_file()), imported_file())


@functools.cache
def _builtin() -> Codebooks:
    return _read(_BUILTIN)


def _checked_as_etsi(codebooks: Codebooks, source: AnyPath) -> Codebooks:
    if codebooks.digest() != _ETSI_DIGEST:
        raise FormatError(f"{source}: the codebooks differ from those of EN 300 395-2 V1.3.1")
    return codebooks


@cached_until_changed
def _read_package(path: Path) -> Codebooks:
    from tetrasim.codecs.tetra.etsi_package import read_package

    try:
        flat = read_package(path)
        tables = {name: flat[name].reshape(shape) / by for name, (shape, by) in TABLES.items()}
        return _checked_as_etsi(Codebooks(tables), path)
    except FormatError:
        raise
    except ValueError as error:
        raise FormatError(f"{path}: its tables are damaged: {error}") from None


@cached_until_changed
def _read(path: Path) -> Codebooks:
    text = read_text(path, _MAX_FILE_BYTES)
    try:
        stored: Any = msgspec.json.decode(text, type=dict)
        check_version(path, stored.get("version", FORMAT_VERSION), FORMAT_VERSION)
        with np.errstate(all="ignore"):  # what goes wrong here is refused as out of range
            return Codebooks(
                {n: np.divide(stored[n]["values"], stored[n]["divisor"]) for n in TABLES}
            )
    except FormatError:
        raise
    except KeyError as error:
        raise FormatError(f"{path}: not TETRA codebooks: {error} is missing") from None
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        raise FormatError(f"{path}: not TETRA codebooks: {error}") from None
