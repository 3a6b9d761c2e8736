"""Running the parts on the source audio: exactly, as a smooth stand-in, or on its spectrogram."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from tetrasim.audio.bands import centres_hz
from tetrasim.audio.spectra import BIN_HZ, RATE, decibels, mel_filters, power_spectra
from tetrasim.calibration.model import CODEC, LINEAR, NOISE, OUTPUT, make_parts
from tetrasim.calibration.parts import Filter, Part, Setting, Table, Values
from tetrasim.calibration.source import FIT_HOP, SourceAudio

FIT_BANDS = 32
Frames = np.ndarray | slice
More = Callable[[np.ndarray], np.ndarray] | None  # takes further columns from the waveform


def fit_spectra(x: np.ndarray, frames: Frames = slice(None), more: More = None) -> np.ndarray:
    """The log-mel spectrogram on which the fit works."""
    spectra = decibels(power_spectra(x, FIT_HOP, frames) @ mel_filters(FIT_BANDS))
    return np.hstack([spectra, more(x)]) if more else spectra


@functools.cache
def to_fit_bands() -> np.ndarray:
    """Weights that take gains from the stages' bands to the fit's."""
    centres, filters = centres_hz(RATE), mel_filters(FIT_BANDS)
    in_bins = np.array([np.interp(BIN_HZ, centres, band) for band in np.eye(len(centres))])
    return (in_bins @ (filters / filters.sum(axis=0))).astype(np.float32)


class _Trail:
    """Runs parts one after the other, and skips those at the start that are as in the kept run."""

    def __init__(self, source: Any, run: Callable[[Part, Any, Setting], Any]) -> None:
        self._source, self._run = source, run
        self._kept: list[tuple[Part, Setting, Any]] = []

    def through(self, parts: Iterable[Part], values: Values, *, keep: bool) -> Any:
        x, kept, steps = self._source, self._kept, []
        for i, part in enumerate(part for part in parts if part.label in values):
            setting = values[part.label]
            if i < len(kept) and kept[i][0] is part and kept[i][1] is setting:
                x = kept[i][2]
            else:
                x, kept = self._run(part, x, setting), []
            steps += [(part, setting, x)] if keep else []
        if keep and not kept:
            self._kept = steps
        return x


class Chain:
    """The source audio and the parts. A part that is missing from the values is left out."""

    def __init__(self, source: SourceAudio, codec: Table | None, noise: np.ndarray) -> None:
        self.source = source
        self.parts: dict[str, Any] = {p.label: p for p in make_parts(source, codec, noise)}
        self._trails: dict[int, _Trail] = {}
        self._starts = {label: part.start() for label, part in self.parts.items()}

    def start(self, *labels: str) -> Values:
        """The first settings of those of these parts that the chain has."""
        return {label: self._starts[label] for label in labels if label in self.parts}

    def before(self, label: str | None) -> list[Part]:
        parts = list(self.parts.values())
        return parts[: list(self.parts).index(label)] if label in self.parts else parts

    def exact(self, values: Values, seed: int, until: str | None = None) -> np.ndarray:
        """The output of the whole chain, or the audio that reaches the part `until`."""
        if seed not in self._trails:
            self._trails[seed] = _Trail(self.source.samples, lambda p, x, s: p.run(x, s, seed))
        return self._trails[seed].through(self.before(until), values, keep=True)

    def without_chance(self, values: Values) -> np.ndarray:
        """The output without the codec and the noise."""
        return self.exact({k: v for k, v in values.items() if k not in (CODEC, NOISE)}, 0)

    def tables(self, values: Values) -> list[Table]:
        """The stages of the channel that the chain is with these values."""
        self.exact(values, 1)
        present = (part for part in self.parts.values() if part.label in values)
        return [
            t for p in present for t in p.tables(values[p.label], self.exact(values, 1, p.label))
        ]


class StandIn(Protocol):
    """A spectrogram that follows the chain's near some values, and is smooth in them."""

    def spectra(self, values: Values) -> np.ndarray: ...

    def move_to(self, values: Values) -> None:
        """Make `spectra` quick near these."""


class _Ending:
    """The last filter and the noise, applied to power spectra."""

    def __init__(self, chain: Chain, frames: Frames) -> None:
        self._chain, self._frames = chain, frames
        if NOISE in chain.parts:
            self._noise = power_spectra(chain.parts[NOISE].track(0), FIT_HOP, frames)
        self._kept: tuple[Setting | None, np.ndarray | int] = None, 0

    def filters(self, label: str, gains_db: np.ndarray) -> np.ndarray:
        return self._chain.parts[label].factors(BIN_HZ, gains_db)[:, None] * mel_filters(FIT_BANDS)

    def noise(self, values: Values, *, keep: bool = False) -> np.ndarray | int:
        setting, bands = self._kept
        if values.get(NOISE) is not setting:
            setting, bands = values.get(NOISE), 0
            if setting is not None:
                bands = self._noise @ self.filters(NOISE, setting["gains_db"])
        if keep:
            self._kept = setting, bands
        return bands


class Smooth:
    """The stand-in that works on the waveform, with noise in place of the codec.

    With `behind_codec`, it starts from what the exact chain's decoder gave.
    """

    def __init__(
        self, chain: Chain, frames: Frames, more: More = None, *, behind_codec: Values | None = None
    ) -> None:
        self._more = more
        self._frames, self._ending = frames, _Ending(chain, frames)
        self._parts, source = chain.before(NOISE), chain.source.samples
        if behind_codec and CODEC in chain.parts:
            self._parts = self._parts[len(chain.before(CODEC)) + 1 :]
            source = chain.exact(behind_codec, 1, until=self._parts[0].label)
        self._trail = _Trail(source, lambda part, x, setting: part.run_smoothly(x, setting))

    def move_to(self, values: Values) -> None:
        self._output = values[OUTPUT]
        self._x = self._trail.through(self._parts, values, keep=True)
        self._power = power_spectra(self._x, FIT_HOP, self._frames)
        self._columns = [self._more(self._x)] if self._more else []
        self._ending.noise(values, keep=True)

    def spectra(self, values: Values) -> np.ndarray:
        # The last filter's gains are changed on the spectra; only its phase needs the waveform.
        output, phase = self._output, values[OUTPUT]["phase"]
        turned = output if phase == output["phase"] else output | {"phase": phase}
        x = self._trail.through(self._parts, values | {OUTPUT: turned}, keep=False)
        power, columns = self._power, self._columns
        if x is not self._x:
            power = power_spectra(x, FIT_HOP, self._frames)
            columns = [self._more(x)] if self._more else []
        filters = self._ending.filters(OUTPUT, values[OUTPUT]["gains_db"] - output["gains_db"])
        return np.hstack([decibels(power @ filters + self._ending.noise(values)), *columns])


class Sketch:
    """The stand-in that works on the spectrogram: quick, but blind to distortion and phase."""

    def __init__(self, chain: Chain, frames: Frames) -> None:
        self._source, self._frames, self._ending = chain.source, frames, _Ending(chain, frames)
        self._parts = [p for p in chain.parts.values() if p.sketched and p.label not in LINEAR]
        self._bins = power_spectra(chain.source.samples, FIT_HOP, frames)
        self._trail = _Trail([piece.power for piece in self._source.pieces], self._run)
        self._plain = self._chosen([piece.power for piece in self._source.pieces], 1)
        self._last = chain.parts[OUTPUT]
        self.free_gain = np.ones((len(self._bins), 1), np.float32)  # of each frame, by no part

    def _run(self, part: Part, powers: list[np.ndarray], setting: Setting) -> list[np.ndarray]:
        pairs = zip(powers, self._source.pieces, strict=True)
        return [power * part.band_gains(power, setting, piece) for power, piece in pairs]

    def _chosen(self, arrays: list[np.ndarray], between: float) -> np.ndarray:
        whole = np.full((self._source.frame_count, arrays[0].shape[1]), between, np.float32)
        for piece, array in zip(self._source.pieces, arrays, strict=True):
            whole[piece.frames] = array
        return whole[self._frames]

    def reaching(self, label: str, values: Values) -> list[np.ndarray]:
        """The power in the bands of each piece, just before a part."""
        labels = [part.label for part in self._parts]
        return self._trail.through(self._parts[: labels.index(label)], values, keep=False)

    def _gains(self, powers: list[np.ndarray], values: Values) -> np.ndarray:
        """Of all parts but the filters, whose slopes are too steep to be taken band by band."""
        gains = self._chosen(powers, 1) / self._plain
        for part in self._filters(values)[:-1]:
            gains /= part.factors(centres_hz(RATE), values[part.label]["gains_db"])
        return gains @ to_fit_bands()

    def _filters(self, values: Values) -> list[Filter]:
        parts = (*self._parts, self._last)
        return [part for part in parts if isinstance(part, Filter) and part.label in values]

    def _filtered(self, values: Values) -> np.ndarray:
        factors = [p.factors(BIN_HZ, values[p.label]["gains_db"]) for p in self._filters(values)]
        return self._bins @ (np.prod(factors, axis=0)[:, None] * mel_filters(FIT_BANDS))

    def move_to(self, values: Values) -> None:
        self._values, self._powers = values, self._trail.through(self._parts, values, keep=True)
        self._kept_gains, self._kept_bands = (
            self._gains(self._powers, values),
            self._filtered(values),
        )
        self._ending.noise(values, keep=True)

    def spectra(self, values: Values) -> np.ndarray:
        powers = self._trail.through(self._parts, values, keep=False)
        gains = self._kept_gains if powers is self._powers else self._gains(powers, values)
        unchanged = all(values[p.label] is self._values.get(p.label) for p in self._filters(values))
        bands = self._kept_bands if unchanged else self._filtered(values)
        return decibels(bands * gains * self.free_gain + self._ending.noise(values))
