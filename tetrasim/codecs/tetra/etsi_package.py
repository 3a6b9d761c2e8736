"""Reading the four codebooks from ETSI's package for EN 300 395-2, zipped or unpacked."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from tetrasim.errors import FormatError

# The file and the C array of each table.
_ARRAYS = {
    "lsp_codebook_1": ("clsp_334.tab", "dico1_clsp"),
    "lsp_codebook_2": ("clsp_334.tab", "dico2_clsp"),
    "lsp_codebook_3": ("clsp_334.tab", "dico3_clsp"),
    "gain_codebook": ("ener_qua.tab", "t_qua_ener"),
}
_MAX_TABLE_BYTES = 1 << 20
_ENTRY = re.compile(rb"([-+]?\d{1,6})(?:\*(\d{1,2}))?")


def _table_file(package: Path, name: str) -> bytes:
    """Installers change the letter case of names, and users point at any of the folders."""
    if package.is_dir():
        for pattern in ("*", "*/*", "*/*/*"):
            for path in sorted(package.glob(pattern)):
                if path.name.lower() == name:
                    with path.open("rb") as file:
                        return file.read(_MAX_TABLE_BYTES)
    else:
        try:
            with zipfile.ZipFile(package) as archive:
                for member in archive.namelist():
                    if member.lower().rpartition("/")[2] == name:
                        with archive.open(member) as packed:
                            return packed.read(_MAX_TABLE_BYTES)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise FormatError(f"{package}: not a readable zip file: {error}") from None
    raise FormatError(f"{package}: not ETSI's package: it has no {name.upper()}")


def parse_array(source: bytes, name: str) -> list[int]:
    """The entries of a C array, each an integer or a product of two."""
    before, *comments = source.split(b"/*")
    code = b"".join(b"".join([before, *(part.partition(b"*/")[2] for part in comments)]).split())
    body = code.partition(name.encode() + b"[")[2].partition(b"{")[2].partition(b"}")[0]
    entries = [_ENTRY.fullmatch(entry) for entry in body.removesuffix(b",").split(b",")]
    if not all(entries):
        raise ValueError(f"the array {name} is missing or damaged")
    return [int(entry[1]) * int(entry[2] or 1) for entry in entries if entry]


def read_package(package: Path) -> dict[str, np.ndarray]:
    """Each table as a flat array of the integers that it is stored as."""
    sources = {file: _table_file(package, file) for file in dict(_ARRAYS.values())}
    return {name: np.array(parse_array(sources[f], array)) for name, (f, array) in _ARRAYS.items()}
