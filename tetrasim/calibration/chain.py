"""Running the model's chain on the source audio, exactly or as a smooth stand-in."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tetrasim.audio.filters import Fir, apply_fir, curve_at, design
from tetrasim.audio.levels import active_level_db, amplitude
from tetrasim.audio.loops import make_loop
from tetrasim.audio.spectra import BIN_HZ, RATE, decibels, mel_filters, power_spectra
from tetrasim.calibration.detail import DETAIL_ORIGIN
from tetrasim.calibration.model import (
    AFTER_CODEC,
    BEFORE_CODEC,
    EARLY_DETAIL,
    KNOTS_HZ,
    LATE_DETAIL,
    NOISE,
    OUTPUT,
    OUTPUT_PHASE,
    TIMING,
    Model,
    Table,
    Values,
)
from tetrasim.composition.steps import build, draw_all
from tetrasim.composition.tree import Node, placed
from tetrasim.numerics.arrays import padded
from tetrasim.numerics.seeds import Seeds

FIT_HOP, _FIT_BANDS = 160, 32
_CODEC_LEVEL_DB = -22  # what speech codecs are tuned for
_CODEC_PEAK_DB = -2
_CODEC_FLOOR_DB = -38
_STAND_IN_SEED = 0


def fit_spectra(x: np.ndarray) -> np.ndarray:
    """The log-mel spectrogram on which the fit works."""
    return decibels(power_spectra(x, FIT_HOP) @ mel_filters(_FIT_BANDS))


def run_stage(table: Table, x: np.ndarray, seed: int = 0) -> np.ndarray:
    """Apply one stage, without the limit at full scale that ends a channel."""
    seeds = Seeds(seed, "")
    unlabelled = Node({name: value for name, value in table.items() if name != "label"}, Path())
    (stage,) = draw_all(build(placed([unlabelled])), seeds, {})
    return stage.apply(x.copy(), stage.context(RATE, seeds))


class Chain:
    """The source audio, the model, the codec and the noise recording.

    A part that is missing from the values is left out.
    """

    def __init__(self, pieces: list[np.ndarray], codec: Table | None, noise: np.ndarray) -> None:
        self.source = np.concatenate(pieces)
        self.codec = codec
        self.noise = noise
        self._cuts = np.cumsum([len(piece) for piece in pieces])[:-1]
        self.model = Model(self.source)
        self.set_noise_gain(np.float32(1))
        # The stand-in for the codec is noise that follows the signal, as in ITU-T P.810.
        white = np.random.default_rng(0).standard_normal(len(self.source), np.float32)
        self.grain = 1 + white * amplitude(_CODEC_FLOOR_DB) if codec else np.float32(1)

    def start(self) -> Values:
        values = self.model.start()
        return values if len(self.noise) else {k: v for k, v in values.items() if k != NOISE}

    def set_noise_gain(self, gain: np.ndarray | np.float32) -> None:
        """Scale the noise sample by sample, where each piece should have another level of it."""
        self._noise_gain = gain
        self.noise_power = power_spectra(self._noise_track(_STAND_IN_SEED), FIT_HOP)

    def _noise_track(self, seed: int) -> np.ndarray:
        if not len(self.noise):
            return np.zeros_like(self.source)
        loop = make_loop(self.noise, RATE)
        return loop.play(len(self.source), np.random.default_rng(seed)) * self._noise_gain

    def through(self, parts: Iterable[str], values: Values, x: np.ndarray, seed: int) -> np.ndarray:
        """Apply some of the parts."""
        for part in filter(values.__contains__, parts):
            if part == TIMING:
                x = _delayed(x, values[part][0])
            # Stages take a filter's delay out in whole samples, which would be a jump to the fit.
            elif part in (EARLY_DETAIL, LATE_DETAIL):
                x = apply_fir(x, Fir(values[part], DETAIL_ORIGIN))
            elif part in KNOTS_HZ:
                table = self.model.table(part, values)
                x = apply_fir(x, design(tuple(table["points"]), RATE, table["phase"]))
            elif part.endswith("control"):  # it starts afresh with each piece
                table = self.model.table(part, values)
                x = np.concatenate([run_stage(table, piece) for piece in np.split(x, self._cuts)])
            else:
                x = run_stage(self.model.table(part, values), x, seed)
        return x

    def codec_gain_db(self, x: np.ndarray) -> float:
        """The gain before the codec, undone after it. The recordings cannot show the true one."""
        peak_db = 20 * np.log10(np.percentile(abs(x[::7]), 99.99) + 1e-9)
        gain_db = min(_CODEC_LEVEL_DB - active_level_db(x, RATE), _CODEC_PEAK_DB - peak_db)
        return float(np.clip(gain_db, -90, 90))

    def decoded(self, values: Values, seed: int) -> np.ndarray:
        """The exact chain as far as the decoder. Each seed has the codec's frames fall elsewhere."""
        x = self.through((TIMING, *BEFORE_CODEC), values, self.source, seed)
        if not self.codec:
            return x
        gain, late = amplitude(self.codec_gain_db(x)), 77 * seed % 240
        return run_stage(self.codec, padded(x * gain, late, late + len(x)))[late:] / gain

    def exact(self, values: Values, seed: int) -> np.ndarray:
        """The output of the whole chain."""
        return self.finish(self.decoded(values, seed), values, seed)

    def finish(self, x: np.ndarray, values: Values, seed: int) -> np.ndarray:
        """The rest of the exact chain."""
        noise = self.through([NOISE], values, self._noise_track(seed), seed)
        return self.through([*AFTER_CODEC, OUTPUT], values, x, seed) + noise


class StandIn:
    """The chain near some values, smooth in all of them, and with other noise than the exact one.

    Given the `decoded` audio of the exact chain, it stands in only for what follows the codec.
    """

    _PARTS = (TIMING, *BEFORE_CODEC, *AFTER_CODEC, OUTPUT_PHASE)

    def __init__(self, chain: Chain, values: Values, decoded: np.ndarray | None = None) -> None:
        self._chain, self._output_db = chain, values[OUTPUT]
        first, x = (TIMING, chain.source) if decoded is None else (AFTER_CODEC[0], decoded)
        self._inputs = {first: x}
        self._power = self._run(values, first, self._inputs)

    def _run(self, values: Values, first: str, inputs: dict[str, np.ndarray]) -> np.ndarray:
        x, values = self._inputs[first], values | {OUTPUT: self._output_db}
        for part in self._PARTS[self._PARTS.index(first) :]:
            inputs[part] = x
            x = self._chain.through(
                [OUTPUT if part == OUTPUT_PHASE else part], values, x, _STAND_IN_SEED
            )
            if part == BEFORE_CODEC[-1]:
                x = x * self._chain.grain
        return power_spectra(x, FIT_HOP)

    def spectra(self, values: Values, changed: str) -> np.ndarray:
        """The spectrogram for values that differ in no part before `changed`."""
        power = self._run(values, changed, {}) if changed in self._PARTS else self._power
        bands = power @ _shaped_filters(values[OUTPUT] - self._output_db, OUTPUT)
        if NOISE in values:
            bands += self._chain.noise_power @ _shaped_filters(values[NOISE], NOISE)
        return decibels(bands)


def _shaped_filters(points_db: np.ndarray, part: str) -> np.ndarray:
    gain_db = curve_at(BIN_HZ, np.column_stack([KNOTS_HZ[part], points_db]))
    return (10 ** (gain_db / 10)).astype(np.float32)[:, None] * mel_filters(_FIT_BANDS)


def _delayed(x: np.ndarray, samples: float) -> np.ndarray:
    offsets = np.arange(-128, 128) - samples
    taps = np.sinc(offsets) * np.cos(np.pi / 2 * (offsets / 48).clip(-1, 1)) ** 2
    return apply_fir(x, Fir(taps.astype(np.float32), 128))
