"""Writing audio files."""

import io
import os

import numpy as np
import soundfile

from tetrasim.audio.samples import ArrayBlocks, to_pcm
from tetrasim.errors import AudioError, naming
from tetrasim.storage.files import AnyPath, write_bytes

FORMATS = {"flac": "FLAC", "wav": "WAV", "aiff": "AIFF", "au": "AU", "sph": "NIST"}
_MAX_32_BIT_SAMPLES = (1 << 31) - 1024
_FLAC_LEVEL = 0.25  # of 1: mono speech is 1.5 % larger than by default, and is written faster


def format_of(path: AnyPath) -> str:
    """The format that a file's name asks for. Pipes and devices get WAV."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if not suffix and (os.fspath(path) == "-" or os.fspath(path).startswith("/dev/")):
        return "wav"
    if suffix not in FORMATS:
        raise AudioError(f"{path}: the name must end in one of .{', .'.join(FORMATS)}")
    return suffix


def encode_audio(audio: np.ndarray, rate: int, file_format: str) -> bytes:
    """The bytes of a file with this audio."""
    blocks = ArrayBlocks(audio, rate)
    if file_format == "flac" and not blocks.expected_samples:
        raise AudioError("there are no samples to write, and FLAC cannot hold none; use WAV")
    if file_format != "flac" and blocks.expected_samples > _MAX_32_BIT_SAMPLES:
        raise AudioError(f"too long for {file_format.upper()}; use FLAC")
    # Encoded in memory, because libsndfile does not say why a write to disk failed.
    buffer = io.BytesIO()
    level = _FLAC_LEVEL if file_format == "flac" else None
    try:
        with soundfile.SoundFile(
            buffer,
            "w",
            blocks.rate,
            1,
            "PCM_16",
            format=FORMATS[file_format],
            compression_level=level,
        ) as sound:
            for block in blocks:
                sound.buffer_write(to_pcm(block), "int16")
    except soundfile.LibsndfileError as error:
        raise AudioError(f"cannot be written at {rate} Hz: {error.error_string}") from None
    return buffer.getvalue()


def write_audio(path: AnyPath, audio: np.ndarray, rate: int) -> None:
    """Write 16-bit mono audio, whole or not at all.

    Args:
        path: A name whose suffix says the format, or ``-`` for WAV on standard output.
        audio: Floats in ±1, or int16.
        rate: Its sample rate.

    >>> write_audio("radio.flac", np.zeros(8000), 8000)  # doctest: +SKIP
    """
    file_format = format_of(path)
    with naming(path):
        data = encode_audio(audio, rate, file_format)
    write_bytes(path, data)


def float_wav(x: np.ndarray, rate: int) -> bytes:
    """The bytes of a WAV file that keeps floats as they are."""
    from scipy.io import wavfile  # libsndfile would put the time of day into the file

    wavfile.write(buffer := io.BytesIO(), rate, x)
    return buffer.getvalue()
