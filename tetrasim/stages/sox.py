"""The `sox` stage: SoX's sound-shaping effects, through pysox."""

import functools
import re
import shlex
import shutil
import subprocess
from typing import Any

import numpy as np

from tetrasim.audio.samples import limit
from tetrasim.errors import NotInstalledError, SettingError
from tetrasim.numerics.arrays import fit_length
from tetrasim.settings.names import choose
from tetrasim.stages.base import Context, Stage

INSTALL = "apt install sox (or brew install sox), then pip install sox (the extra sox)"
# Those that keep the timing, the rate and the channels, and touch neither files nor plug-ins.
EFFECTS = (
    "allpass", "band", "bandpass", "bandreject", "bass", "biquad", "chorus", "compand",
    "contrast", "dcshift", "deemph", "echo", "echos", "equalizer", "fir", "flanger", "gain",
    "highpass", "hilbert", "loudness", "lowpass", "mcompand", "norm", "overdrive", "phaser",
    "pitch", "reverb", "riaa", "sinc", "treble", "tremolo", "vol",
)  # fmt: skip
# SoX takes any word that names an effect as the start of one, so words are allowed one by one.
ARGUMENT = re.compile(
    r"-[a-z][\d.k]*|--wet-only|(?:[-+]?\.?\d|-inf)[-+\w.,:% ]*"
    r"|amplitude|power|db|sine?|tri(?:angle)?|lin(?:ear)?|quad(?:ratic)?",
    re.IGNORECASE | re.ASCII,
)
_TRIAL_RATE = 48000
# These mix delayed copies, so their arguments decide whether the sound stays in time.
_DELAYING = ("biquad", "chorus", "echo", "echos", "fir", "flanger", "phaser", "reverb")
_CLICK_RATE, _MOST_DELAY_MS = 8000, 2


@functools.cache
def _pysox() -> Any:
    try:
        if shutil.which("sox"):
            from sox.core import sox

            return sox
    except ImportError:
        pass
    raise NotInstalledError(f"SoX or pysox is not installed; {INSTALL}")


def _words(effect: str | list[str | float]) -> list[str]:
    words = shlex.split(effect) if isinstance(effect, str) else [str(word) for word in effect]
    name = choose(words[0] if words else "", EFFECTS, "or unsupported effect")
    for word in words[1:]:
        if not ARGUMENT.fullmatch(word):
            raise SettingError(f"effects: {name} takes no {word!r}; give one effect to an entry")
    if name == "fir" and sum(not word[1:2].isalpha() for word in words[1:]) < 2:
        raise SettingError("effects: fir takes a list of coefficients, not a file")
    return [name, *words[1:]]


def _run(words: list[str], x: np.ndarray, rate: int) -> tuple[np.ndarray, str]:
    raw = ["-t", "f32", "-r", str(rate), "-c", "1", "-"]
    # No dither, and the same random numbers in each run.
    status, output, messages = _pysox()(["sox", "-D", "-R", "-V2", *raw, *raw, *words], x, False)
    if status:
        reason = (messages or "it could not be run").strip().splitlines()[0]
        raise SettingError(f"effects: SoX failed at {rate} Hz: {reason}")
    return np.frombuffer(bytearray(output), np.float32), messages


def _check_timing(words: list[str]) -> None:
    """Refuse an effect after which a click first arrives, at half its peak or more, out of time."""
    click, moment = np.zeros(2 * _CLICK_RATE, np.float32), _CLICK_RATE // 2
    click[moment] = 0.1
    response = abs(_run(words, click, _CLICK_RATE)[0])
    delay_ms = 1000 * ((response >= response.max() / 2).argmax() - moment) / _CLICK_RATE
    if response.any() and abs(delay_ms) > _MOST_DELAY_MS:
        raise SettingError(
            f"effects: `{' '.join(words)}` moves the sound by {delay_ms:.0f} ms, so alignments "
            "would not hold; keep its direct sound"
        )


class Sox(Stage, frozen=True, kw_only=True):
    """Apply `effects`, each written as for SoX: ``"highpass 300"`` or ``["overdrive", 10]``."""

    effects: list[str | list[str | float]]

    def prepare(self) -> None:
        self._through(np.zeros(16, np.float32), _TRIAL_RATE)
        for words in map(_words, self.effects):
            if words[0] in _DELAYING:
                _check_timing(words)

    def fingerprint(self) -> str:
        return subprocess.check_output(["sox", "--version"], text=True).split()[-1]

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        context.clipped_samples = limit(x)  # SoX computes in integers
        y, messages = self._through(x, context.rate)
        context.clipped_samples += sum(map(int, re.findall(r"clipped (\d+) samples", messages)))
        return fit_length(y, len(x))

    def _through(self, x: np.ndarray, rate: int) -> tuple[np.ndarray, str]:
        try:
            words = [word for effect in self.effects for word in _words(effect)]
        except ValueError as error:
            raise SettingError(str(error)) from None
        return _run(words, x, rate)
