"""Writing features as Kaldi archives, HTK files or NumPy files."""

import collections
import io
import struct
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tetrasim.asr.pipeline import Features
from tetrasim.core.files import atomic_write, write_bytes
from tetrasim.corpus.listing import one_word
from tetrasim.corpus.plan import safe_stem, spelling, tagged

_HTK_PERIOD = 100_000  # 10 ms in units of 100 ns
_MFCC, _USER = 6, 9
_E, _D, _A, _Z, _0 = 0o100, 0o400, 0o1000, 0o4000, 0o20000  # HTK's qualifiers
_HTK_KINDS = {39: _MFCC | _E | _D | _A | _Z, 14: _MFCC | _0 | _E}


def _file_bytes(x: np.ndarray, file_format: str, kind: str) -> bytes:
    if file_format == "npy":
        np.save(buffer := io.BytesIO(), x)
        return buffer.getvalue()
    if file_format == "htk":
        code = _HTK_KINDS[x.shape[1]] if kind == "feats" else _USER
        return (
            struct.pack(">iihh", len(x), _HTK_PERIOD, 4 * x.shape[1], code)
            + x.astype(">f4").tobytes()
        )
    rows, columns = x.shape if len(x) else (0, 0)  # Kaldi's empty matrix has no columns
    return b"\0BFM " + struct.pack("<bibi", 4, rows, 4, columns) + x.astype("<f4").tobytes()


def write_features(features: Iterable[Features], folder: Path, file_format: str) -> int:
    """Write ``feats.scp``, which says where each id's features are, and return their number.

    Reliabilities and uncertainties go the same way, under their own names.
    """
    folder = folder.absolute()
    taken = set()
    places = collections.defaultdict[str, list[str]](list)
    with ExitStack() as stack:
        archives = {}
        for utterance, *arrays in features:
            name, stem = one_word(utterance.id), safe_stem(utterance.id)
            stem = (
                tagged(stem, utterance.id)
                if spelling(stem) in taken or stem != utterance.id
                else stem
            )
            taken.add(spelling(stem))
            for kind, x in zip(("feats", "reliabilities", "uncertainties"), arrays, strict=True):
                if x is None:
                    continue
                if file_format == "kaldi":
                    if kind not in archives:
                        archives[kind] = stack.enter_context(atomic_write(folder / f"{kind}.ark"))
                    archives[kind].write(f"{name} ".encode())
                    places[kind].append(f"{name} {folder / kind}.ark:{archives[kind].tell()}\n")
                    archives[kind].write(_file_bytes(x, file_format, kind))
                else:
                    write_bytes(
                        path := folder / kind / f"{stem}.{file_format}",
                        _file_bytes(x, file_format, kind),
                    )
                    places[kind].append(f"{name} {path}\n")
    for kind, lines in places.items():
        write_bytes(
            folder / f"{kind}.scp",
            b"".join(sorted(line.encode(errors="surrogateescape") for line in lines)),
        )
    return len(places["feats"])
