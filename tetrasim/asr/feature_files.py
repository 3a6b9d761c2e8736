"""Writing features as Kaldi archives, HTK files or NumPy files."""

import collections
import io
import os
import shutil
import struct
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tetrasim.asr.pipeline import Features
from tetrasim.corpus.plan import safe_stem, spelling, tagged
from tetrasim.errors import OutputError
from tetrasim.storage.files import write_bytes
from tetrasim.storage.text import one_word

_KINDS = ("feats", "reliabilities", "uncertainties")
_HTK_PERIOD = 100_000  # 10 ms in units of 100 ns
_MFCC, _USER = 6, 9
_E, _D, _A, _Z, _0 = 0o100, 0o400, 0o1000, 0o4000, 0o20000  # HTK's qualifiers
_HTK_KINDS = {39: _MFCC | _E | _D | _A | _Z, 14: _MFCC | _0 | _E}


def _file_bytes(x: np.ndarray, file_format: str, is_mfcc: bool) -> bytes:
    if file_format == "npy":
        np.save(buffer := io.BytesIO(), x)
        return buffer.getvalue()
    if file_format == "htk":
        code = _HTK_KINDS[x.shape[1]] if is_mfcc else _USER
        return (
            struct.pack(">iihh", len(x), _HTK_PERIOD, 4 * x.shape[1], code)
            + x.astype(">f4").tobytes()
        )
    rows, columns = x.shape if len(x) else (0, 0)  # Kaldi's empty matrix has no columns
    return b"\0BFM " + struct.pack("<bibi", 4, rows, 4, columns) + x.astype("<f4").tobytes()


def refuse_taken(folder: Path) -> None:
    """The folder may be a Kaldi data directory, but nothing in it is replaced."""
    for name in (kind + suffix for kind in _KINDS for suffix in (".scp", ".ark", "")):
        if os.path.lexists(folder / name):
            raise OutputError(f"{folder}: already holds features ({name}); choose a new folder")


def write_features(
    features: Iterable[Features], folder: Path, file_format: str, is_mfcc: bool
) -> int:
    """Write ``feats.scp``, which says where each id's features are, and return their number.

    Reliabilities and uncertainties go the same way, under their own names. Nothing appears until
    all is written. Compensated features are not `is_mfcc`, and get HTK's kind USER.
    """
    folder = folder.absolute()
    scratch = folder / ".features.partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        places = _write_arrays(features, scratch, file_format, is_mfcc)
        for kind, own in places.items():
            lines = (os.fsencode(f"{name} {folder / place}\n") for name, place in own)
            write_bytes(scratch / f"{kind}.scp", b"".join(sorted(lines)))
        refuse_taken(folder)
        for path in sorted(scratch.iterdir(), key=lambda path: path.suffix == ".scp"):
            path.rename(folder / path.name)
    finally:
        shutil.rmtree(scratch)
    return len(places["feats"])


def _write_arrays(
    features: Iterable[Features], folder: Path, file_format: str, is_mfcc: bool
) -> dict[str, list[tuple[str, str]]]:
    """For each kind, each id with its place in the folder."""
    taken = set()
    places = collections.defaultdict[str, list[tuple[str, str]]](list)
    with ExitStack() as stack:
        archives = {}
        for utterance, *arrays in features:
            name, stem = one_word(utterance.id), safe_stem(utterance.id)
            if spelling(stem) in taken or stem != utterance.id:
                stem = tagged(stem, utterance.id)
            taken.add(spelling(stem))
            for kind, x in zip(_KINDS, arrays, strict=True):
                if x is None:
                    continue
                data = _file_bytes(x, file_format, is_mfcc and kind == "feats")
                if file_format == "kaldi":
                    if kind not in archives:
                        archives[kind] = stack.enter_context(open(folder / f"{kind}.ark", "wb"))
                    archives[kind].write(f"{name} ".encode())
                    place = f"{kind}.ark:{archives[kind].tell()}"
                    archives[kind].write(data)
                else:
                    write_bytes(folder / (place := f"{kind}/{stem}.{file_format}"), data)
                places[kind].append((name, place))
    return places
