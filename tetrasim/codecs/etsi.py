"""The user's own build of ETSI's reference programs for the TETRA codec."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from tetrasim.audio.reading import DEMO_CLIP, read_audio
from tetrasim.audio.samples import to_pcm
from tetrasim.codecs.tetra.constants import FRAME, RATE
from tetrasim.codecs.tetra.frames import TetraFrames
from tetrasim.errors import CodecError, NotInstalledError
from tetrasim.link.tetra.etsi_files import (
    SLOT_BITS,
    from_serial,
    from_slot_file,
    to_serial,
    to_slot_file,
)
from tetrasim.storage.files import cached_until_changed

INSTALL = "build them from ETSI's package for EN 300 395-2, and set TETRASIM_ETSI_DIR or PATH"
_BAD_BUILD = "ETSI's source needs a 32-bit Word32 type: on 64-bit systems make it int, not long"
# Bytes in and out for each frame or, for the channel coder, each slot.
_BLOCKS = {
    "scoder": (480, 276),
    "sdecoder": (276, 480),
    "ccoder": (552, 1380),
    "cdecoder": (1380, 552),
}
# SHA-256 of what a working build makes of `_trial_input`.
TRIAL_DIGESTS = {
    "scoder": "7016a4e1c2117a76ac54f48f654c48b8131f49a69abcf90f3c71b6439b15673a",
    "sdecoder": "7968061cd0049dbb15f77e543b9591a08bdf564d08d09f755f0bb1f86210f35a",
    "ccoder": "ba76dc7a565fc1f4084583cc58d795e292d0422dbded599f5b5a537ed6feb257",
    "cdecoder": "b9b7a099408616039d50409e5f533d4aab0437177a0a32a26e8451cb10059afc",
}
TIME_LIMIT_SECONDS = 5.0  # beyond the length of the audio, which is about 100 times what they need
_TRIAL_FRAMES = 32


def _finish(program: Path, arguments: list[str], folder: str, limit: float) -> None:
    """Run a program to a good end within `limit` seconds."""
    quiet, start = subprocess.DEVNULL, time.monotonic()
    try:
        process = subprocess.Popen(
            [program, *arguments], cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet
        )
    except OSError as error:
        raise CodecError(f"{program}: cannot be run: {error.strerror}") from None
    # Not `wait(limit)`, which polls, and so doubles the time that a short utterance takes.
    (watchdog := threading.Timer(limit, process.kill)).start()
    try:
        status = process.wait()
    finally:
        watchdog.cancel()
        process.kill()
    if status and time.monotonic() - start >= limit:
        raise CodecError(f"{program}: hung, and was stopped after {limit:.0f} s")
    if status:
        how = f"crashed with signal {-status}" if status < 0 else f"failed with status {status}"
        raise CodecError(f"{program}: {how}")


def _run(name: str, program: Path, data: bytes) -> bytes:
    """What a program makes of whole blocks. Its status is 0 even when it cannot open a file."""
    size_in, size_out = _BLOCKS[name]
    blocks = len(data) // size_in
    files = ["in", "out", "synthesis"] if name == "scoder" else ["in", "out"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(data)
        _finish(program, files, folder, TIME_LIMIT_SECONDS + blocks * FRAME / RATE)
        output = Path(folder, "out").read_bytes() if Path(folder, "out").exists() else b""
    if len(output) != blocks * size_out:
        raise CodecError(f"{program}: wrote {len(output)} bytes instead of {blocks * size_out}")
    return output


def _trial_input(name: str) -> bytes:
    """Speech for the encoder, since good builds differ on tones; noise for the rest."""
    if name == "scoder":
        return to_pcm(read_audio(DEMO_CLIP)[0])[8000::2][: _TRIAL_FRAMES * FRAME].tobytes()
    noise = np.frombuffer(hashlib.shake_128(b"tetrasim").digest(_TRIAL_FRAMES * 216), np.uint8)
    if name == "cdecoder":
        return to_slot_file((noise | 1).view(np.int8).reshape(-1, SLOT_BITS))
    return to_serial((noise[: _TRIAL_FRAMES * 137] & 1).reshape(_TRIAL_FRAMES, -1))


@cached_until_changed
def _try_out(program: Path, name: str) -> None:
    try:
        output = _run(name, program, _trial_input(name))
        if hashlib.sha256(output).hexdigest() != TRIAL_DIGESTS[name]:
            raise CodecError(f"{program}: does not give the reference's output")
    except CodecError as error:
        raise NotInstalledError(f"{error} on a known input; {_BAD_BUILD}") from None


def find_program(name: str) -> Path | None:
    """A program from TETRASIM_ETSI_DIR if that is set, else from PATH, once it has been tried."""
    if found := shutil.which(name, path=os.environ.get("TETRASIM_ETSI_DIR") or None):
        _try_out(Path(found).absolute(), name)
        return Path(found).absolute()
    return None


def _require(name: str) -> Path:
    if program := find_program(name):
        return program
    where = os.environ.get("TETRASIM_ETSI_DIR") or "PATH"
    raise NotInstalledError(f"ETSI's programs were not found (no {name} in {where}); {INSTALL}")


class EtsiPrograms(TetraFrames):
    """``scoder`` and ``sdecoder``, and ``ccoder`` and ``cdecoder`` if present, run on temporary files."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._scoder, self._sdecoder = _require("scoder"), _require("sdecoder")

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        return from_serial(_run("scoder", self._scoder, pcm.tobytes()))[0]

    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        speech = _run("sdecoder", self._sdecoder, to_serial(frames, lost))
        return np.frombuffer(bytearray(speech), np.int16)

    # The programs cannot be told which slots are stolen. Our own coder gives the same bits.

    def protect(self, frames: np.ndarray, stolen: np.ndarray) -> np.ndarray:
        if stolen.any() or not (ccoder := find_program("ccoder")):
            return super().protect(frames, stolen)
        paired = np.concatenate([frames, frames[len(frames) // 2 * 2 :]])
        return from_slot_file(_run("ccoder", ccoder, to_serial(paired)))

    def recover(self, soft: np.ndarray, stolen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if stolen.any() or not (cdecoder := find_program("cdecoder")):
            return super().recover(soft, stolen)
        return from_serial(_run("cdecoder", cdecoder, to_slot_file(soft)))
