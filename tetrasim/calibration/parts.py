"""The kinds of part that a fitted chain is made of. A new kind is a class here and a line in `model`.

A weak prior holds each part at doing next to nothing, unless the recordings say otherwise.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tetrasim.audio.bands import centres_hz, power_db
from tetrasim.audio.filters import Fir, apply_fir, curve_at, design
from tetrasim.audio.levels import active_level_db, amplitude, level_db
from tetrasim.audio.loops import make_loop
from tetrasim.audio.spectra import RATE
from tetrasim.calibration.detail import DETAIL_ORIGIN
from tetrasim.calibration.source import Piece, SourceAudio
from tetrasim.codecs import open_codec
from tetrasim.composition.steps import build, draw_all
from tetrasim.composition.tree import Node, placed
from tetrasim.numerics.arrays import padded
from tetrasim.numerics.seeds import Seeds
from tetrasim.stages.agc import Agc
from tetrasim.stages.base import Context
from tetrasim.stages.compressor import Compressor
from tetrasim.stages.fitted_gain import apply_layers
from tetrasim.stages.suppressor import Suppressor

Table = dict[str, Any]
Setting = dict[str, Any]  # of one part: a number for each parameter, or an array for a curve
Values = dict[str, Setting]  # by label. A setting is replaced and never changed, so `is` compares.

LEAST_GAIN_DB = -100
_CODEC_LEVEL_DB, _CODEC_PEAK_DB = -22, -2  # what speech codecs are tuned for
_CODEC_FLOOR_DB = -38
_FRAME_SHIFT = 77  # samples
_SHIFT_REACH = 32  # taps on each side, for a delay by part of a sample
_WITH_THE_NETWORK = (
    "network_margin_db",
    "depth_db",
    "steepness",
    "linked",
    "width_bands",
    "release_ms",
    "settle_ms",
    "settle_db",
)
_HISS_HZ = (60, 150, 350, 800, 1800, 4000)


class Parameter(NamedTuple):
    """A number to fit, or a curve of `knots`. `step` is a change that is small but can be heard."""

    start: float
    step: float
    low: float
    high: float
    spread: float  # of the prior
    centre: float | None = None  # of the prior, if that is not the start
    knots: int = 0
    bend: float = np.inf  # the prior's spread of the second difference along a curve
    octaves: bool = False  # whether the stage's field is 2 to the power of this

    def value(self, number: Any) -> Any:
        return 2 ** float(number) if self.octaves else np.asarray(number, float).tolist()


def _curve(knots: int, spread: float, bend: float, high: float = 40) -> Parameter:
    return Parameter(0, 1, LEAST_GAIN_DB, high, spread, knots=knots, bend=bend)


def _octaves(start: float, low: float, high: float, spread: float, step: float = 0.2) -> Parameter:
    return Parameter(start, step, low, high, spread, octaves=True)


def _applied(table: Table, x: np.ndarray, seed: int) -> tuple[np.ndarray, Context]:
    seeds = Seeds(seed, "")
    (stage,) = draw_all(build(placed([Node(table, Path())])), seeds, {})
    return stage.apply(x.copy(), context := stage.context(RATE, seeds)), context


def run_stage(table: Table, x: np.ndarray, seed: int = 0) -> np.ndarray:
    """Apply one stage, without the limit at full scale that ends a channel."""
    return _applied(table, x, seed)[0]


class Part:
    """One link of the chain. By default it is the stage `type`, with its parameters as fields."""

    type = ""
    optional = True  # whether it may be left out
    afresh = False  # whether it has a state, which each piece of the source starts anew
    sketched = False  # whether it has `band_gains`

    def __init__(self, label: str, source: SourceAudio, **parameters: Parameter) -> None:
        self.label, self.source, self.parameters = label, source, parameters

    def start(self) -> Setting:
        named = self.parameters.items()
        return {name: np.full(p.knots, float(p.start)) if p.knots else p.start for name, p in named}

    def fields(self, setting: Setting) -> Table:
        """Of its stage."""
        return {name: p.value(setting[name]) for name, p in self.parameters.items()}

    def tables(self, setting: Setting, x: np.ndarray) -> list[Table]:
        """What stands for it in a channel file. `x` is the audio that reaches it."""
        return [{"type": self.type, "label": self.label, **self.fields(setting)}]

    def run(self, x: np.ndarray, setting: Setting, seed: int) -> np.ndarray:
        """Its exact output."""
        table = {"type": self.type, **self.fields(setting)}
        if self.afresh:
            return self.source.by_piece(x, lambda piece: run_stage(table, piece, seed))
        return run_stage(table, x, seed)

    def run_smoothly(self, x: np.ndarray, setting: Setting) -> np.ndarray:
        """An output that has derivatives, and other random numbers than any exact run."""
        return self.run(x, setting, 0)

    def band_gains(self, power: np.ndarray, setting: Setting, piece: Piece) -> np.ndarray:
        """About the factors by which it changes the power in the bands of a piece's frames."""
        raise NotImplementedError


class Timing(Part):
    """What aligning left of the delay. It is fitted, but is no part of the channel."""

    optional = False

    def __init__(self, label: str, source: SourceAudio) -> None:
        super().__init__(label, source, samples=Parameter(0, 1, -80, 80, 20))

    def tables(self, setting: Setting, x: np.ndarray) -> list[Table]:
        return []

    def run(self, x: np.ndarray, setting: Setting, seed: int) -> np.ndarray:
        whole, fraction = divmod(float(setting["samples"]), 1)
        offsets = np.arange(-_SHIFT_REACH, _SHIFT_REACH) + 1 - fraction
        taps = np.sinc(offsets) * np.cos(np.pi / 2 * offsets / (_SHIFT_REACH + 1)) ** 2
        shifted = apply_fir(x, Fir(taps.astype(np.float32), _SHIFT_REACH - 1))
        return np.roll(shifted, int(whole))


class Room(Part):
    type = "room"

    def __init__(self, label: str, source: SourceAudio) -> None:
        direct = Parameter(30, 1, -15, 60, 30, centre=35)
        super().__init__(label, source, rt60_s=_octaves(-2, -5, 2, 1.5, 0.15), direct_db=direct)


class Hiss(Part):
    """Noise at the microphone, which the level controls then act on."""

    type, sketched = "noise", True

    def __init__(self, label: str, source: SourceAudio) -> None:
        level = Parameter(source.bottom_db - 18, 1, -150, 0, 30)
        super().__init__(label, source, level_db=level, gains_db=_curve(len(_HISS_HZ), 20, 8))

    def fields(self, setting: Setting) -> Table:
        points = list(zip(_HISS_HZ, setting["gains_db"].tolist(), strict=True))
        return {"kind": "hiss", "level_db": float(setting["level_db"]), "points": points}

    def band_gains(self, power: np.ndarray, setting: Setting, piece: Piece) -> np.ndarray:
        points = np.column_stack([_HISS_HZ, setting["gains_db"]])
        shape = 10 ** (curve_at(centres_hz(RATE), points) / 10)
        hiss = shape * 10 ** (setting["level_db"] / 10) / piece.overall(shape)
        return 1 + hiss.astype(np.float32) / power


class Filter(Part):
    type, optional, sketched = "eq", False, True

    def __init__(
        self, label: str, source: SourceAudio, hz: tuple[int, ...], gains_db: Parameter
    ) -> None:
        phase = Parameter(0.8, 0.2, 0, 1, 0.5, centre=1)
        super().__init__(label, source, gains_db=gains_db._replace(knots=len(hz)), phase=phase)
        self.hz = np.array(hz, float)

    def gains_at(self, hz: np.ndarray, gains_db: np.ndarray) -> np.ndarray:
        return curve_at(hz, np.column_stack([self.hz, gains_db]))

    def factors(self, hz: np.ndarray, gains_db: np.ndarray) -> np.ndarray:
        """On the power."""
        return (10 ** (self.gains_at(hz, gains_db) / 10)).astype(np.float32)

    def fields(self, setting: Setting) -> Table:
        points = zip(self.hz.astype(int).tolist(), setting["gains_db"].tolist(), strict=True)
        return {"phase": float(setting.get("phase", 0)), "points": tuple(points)}

    def run(self, x: np.ndarray, setting: Setting, seed: int) -> np.ndarray:
        # The stage takes a filter's delay out in whole samples, which would be a jump to the fit.
        fields = self.fields(setting)
        return apply_fir(x, design(fields["points"], RATE, fields["phase"]))

    def band_gains(self, power: np.ndarray, setting: Setting, piece: Piece) -> np.ndarray:
        return self.factors(centres_hz(RATE), setting["gains_db"])


class RecordedNoise(Filter):
    """The radio's own noise, through a filter."""

    def __init__(
        self, label: str, source: SourceAudio, hz: tuple[int, ...], recording: np.ndarray
    ) -> None:
        super().__init__(label, source, hz, _curve(len(hz), 15, 3, high=10))
        del self.parameters["phase"]
        self.recording = recording

    def track(self, seed: int) -> np.ndarray:
        loop, rng = make_loop(self.recording, RATE), np.random.default_rng(seed)
        return loop.play(len(self.source.samples), rng)

    def filtered(self, noise: np.ndarray, setting: Setting) -> np.ndarray:
        return super().run(noise, setting, 0)

    def tables(self, setting: Setting, x: np.ndarray) -> list[Table]:
        return noise_tables(self.label, self.filtered(self.recording, setting))

    def run(self, x: np.ndarray, setting: Setting, seed: int) -> np.ndarray:
        return x + self.filtered(self.track(seed), setting)


def noise_tables(label: str, noise: np.ndarray) -> list[Table]:
    """The stage that plays a recording at its own level, if there is anything to hear."""
    level = level_db(noise)
    table = {"type": "noise", "label": label, "level_db": level, "file": noise}
    return [table] if level > -150 else []


class Detail(Part):
    """A measured impulse response. Its setting is its `taps`, which are not fitted step by step."""

    type = "eq"

    def fields(self, setting: Setting) -> Table:
        return {"impulse_response": setting["taps"]}

    def run(self, x: np.ndarray, setting: Setting, seed: int) -> np.ndarray:
        return apply_fir(x, Fir(setting["taps"], DETAIL_ORIGIN))


class LearnedGain(Part):
    """Its setting is the layers of a network, which `learning` trains."""

    type = "fitted-gain"

    def fields(self, setting: Setting) -> Table:
        return {"weights": setting}

    def run(self, x: np.ndarray, setting: Setting, seed: int) -> np.ndarray:
        return self.source.by_piece(x, lambda piece: apply_layers(setting, piece))


class Suppression(Part):
    """Its setting also says whether it is the `network`. A mix would fit the probe, but little else."""

    type, afresh, sketched = "suppressor", True, True

    def __init__(self, label: str, source: SourceAudio) -> None:
        super().__init__(
            label,
            source,
            depth_db=Parameter(15, 1, 0, 60, 20),
            margin_db=Parameter(2, 0.5, -15, 20, 8),
            tilt_db=Parameter(0, 1, -20, 20, 5),
            least_noise_db=Parameter(source.top_db - 75, 1, -150, 0, 40),
            adapt_ms=_octaves(9, 5, 13.2, 2),
            fall_ms=_octaves(10, 4, 13.2, 3, 0.4),
            window_ms=_octaves(10, 7.5, 13, 1.5, 0.15),
            smoothing_ms=_octaves(6, 3, 9, 1.5, 0.3),
            speech_above_db=Parameter(6, 1, -3, 40, 10),
            learn_ms=_octaves(6, 2, 12, 4, 0.3),
            from_silence=Parameter(0.05, 0.05, 0, 1, 0.7),
            hindsight=Parameter(0, 0.05, 0, 0.6, 0.3),
            network_margin_db=Parameter(0, 1, -20, 20, 8),
            memory_ms=_octaves(6, 1, 9, 2),
            steepness=Parameter(1, 0.1, 0.2, 8, 1.5),
            linked=Parameter(0.2, 0.05, 0, 1, 0.5),
            width_bands=Parameter(0.5, 0.2, 0, 8, 2),
            release_ms=_octaves(3, 0, 9, 3, 0.3),
            settle_ms=_octaves(6, 2, 12, 4, 0.2),
            settle_db=Parameter(6, 0.5, 0, 30, 10),
        )

    def start(self) -> Setting:
        return super().start() | {"network": 0}

    def fields(self, setting: Setting) -> Table:
        fields = super().fields(setting)
        if not setting["network"]:
            return {name: value for name, value in fields.items() if name != "network_margin_db"}
        return {"network": 1} | {name: fields[name] for name in _WITH_THE_NETWORK}

    def band_gains(self, power: np.ndarray, setting: Setting, piece: Piece) -> np.ndarray:
        shares = piece.speech_shares if setting["network"] else None
        return np.square(Suppressor(**self.fields(setting)).gains(power, shares))


class GainControl(Part):
    type, afresh, sketched = "agc", True, True

    def __init__(self, label: str, source: SourceAudio) -> None:
        top = source.top_db
        super().__init__(
            label,
            source,
            target_db=Parameter(top - 10, 1, max(top - 45, -150), min(top + 10, 20), 20),
            max_gain_db=Parameter(15, 1, 0, 40, 20),
            # A weaker one is a compressor, and would serve only to fit chance.
            strength=Parameter(0.95, 0.05, 0.85, 1, 0.4),
            speech_above_db=Parameter(6, 1, -20, 14, 10),
            attack_ms=_octaves(7, 2, 13.2, 3, 0.3),
            release_ms=_octaves(10, 4, 13.2, 3, 0.3),
            peak=Parameter(0.3, 0.1, 0, 1, 0.5),
            rise_db_per_s=_octaves(4, 0, 9, 3),
            fall_db_per_s=_octaves(6, 2, 11, 3, 0.3),
            start_gain_db=Parameter(0, 1, -20, 30, 10),
            wait_ms=Parameter(0, 50, 0, 1500, 500),
            hold_ms=Parameter(100, 50, 0, 2000, 500),
            lookahead_ms=Parameter(0, 50, 0, 1500, 300),
            smoothing_ms=Parameter(0, 50, 0, 1000, 300),
        )

    def gains_db(self, frame_power: np.ndarray, setting: Setting, piece: Piece) -> np.ndarray:
        return Agc(**self.fields(setting)).gains_db(frame_power, piece.crest_db)

    def band_gains(self, power: np.ndarray, setting: Setting, piece: Piece) -> np.ndarray:
        return _factors(self.gains_db(piece.overall(power), setting, piece))


class Compression(Part):
    """A compressor with a free curve, on the whole signal or on the band `above_hz`."""

    type, afresh = "compressor", True

    def __init__(
        self,
        label: str,
        source: SourceAudio,
        *,
        bend: float,
        attack_ms: float,
        release_ms: float,
        above_hz: float | None = None,
    ) -> None:
        self._knots, self._above_hz = source.level_knots_db, above_hz
        lowest, top = self._knots[0], source.top_db
        super().__init__(
            label,
            source,
            gains_db=_curve(len(self._knots), 20, bend),
            attack_ms=_octaves(np.log2(attack_ms), -3, 9, 2),
            release_ms=_octaves(np.log2(release_ms), 2, 12, 2, 0.15),
            lookahead_ms=Parameter(0, 1, 0, 200, 30),
            start_db=Parameter(top - 20, 2, max(lowest - 20, -150), top + 9, 60, centre=lowest),
        )
        self.sketched = above_hz is None

    def fields(self, setting: Setting) -> Table:
        fields = super().fields(setting)
        fields["curve"] = tuple(zip(self._knots, fields.pop("gains_db"), strict=True))
        return fields | ({"above_hz": self._above_hz} if self._above_hz else {})

    def band_gains(self, power: np.ndarray, setting: Setting, piece: Piece) -> np.ndarray:
        stage = Compressor(**self.fields(setting))
        return _factors(stage.frame_gains_db(power_db(piece.overall(power))))


def _factors(gains_db: np.ndarray) -> np.ndarray:
    return np.exp(gains_db * (np.log(10) / 10), dtype=np.float32)[:, None]


class Amplifier(Part):
    type = "saturation"

    def __init__(self, label: str, source: SourceAudio, *, headroom_db: float) -> None:
        top = source.top_db
        super().__init__(
            label,
            source,
            ceiling_db=Parameter(top + headroom_db, 1, max(top - 70, -150), 20, 20),
            bias=Parameter(0, 0.04, -1, 1, 0.3),
            hardness=Parameter(0.3, 0.1, 0, 1, 0.5),
        )


class Coding(Part):
    """The codec, at the level that suits it. The recordings cannot show the true one.

    Its setting may have a `link`.
    """

    optional = False

    def __init__(self, label: str, source: SourceAudio, table: Table) -> None:
        super().__init__(label, source)
        self.table = table
        codec = open_codec(table["name"])
        self.frame_samples = codec.frame_samples * RATE // codec.rate
        # Its smooth stand-in is noise that follows the signal, as in ITU-T P.810.
        white = np.random.default_rng(0).standard_normal(len(source.samples), np.float32)
        self._grain = 1 + white * amplitude(_CODEC_FLOOR_DB)

    @staticmethod
    def _gain_db(x: np.ndarray) -> float:
        peak_db = 20 * np.log10(np.percentile(abs(x[::7]), 99.99) + 1e-9)
        gain_db = min(_CODEC_LEVEL_DB - active_level_db(x, RATE), _CODEC_PEAK_DB - peak_db)
        return float(np.clip(gain_db, -90, 90))

    def tables(self, setting: Setting, x: np.ndarray) -> list[Table]:
        gain_db = self._gain_db(x)
        return [
            {"type": "level", "label": "into-codec", "gain_db": gain_db},
            self.table | setting,
            {"type": "level", "label": "out-of-codec", "gain_db": -gain_db},
        ]

    def carried(self, x: np.ndarray, setting: Setting, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The output, and the seconds at which frames were lost. Each seed shifts the frames."""
        gain, late = amplitude(self._gain_db(x)), _FRAME_SHIFT * seed % self.frame_samples
        y, context = _applied(self.table | setting, padded(x * gain, late, late + len(x)), seed)
        gaps = context.losses.gaps() - late / RATE if context.losses else np.zeros((0, 2))
        return y[late:] / gain, gaps.clip(0)

    def run(self, x: np.ndarray, setting: Setting, seed: int) -> np.ndarray:
        return self.carried(x, setting, seed)[0]

    def run_smoothly(self, x: np.ndarray, setting: Setting) -> np.ndarray:
        return x * self._grain
