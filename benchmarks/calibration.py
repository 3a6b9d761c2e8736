"""How close fitted channels come to stand-in radios, and whether their verdicts are right.

It needs the test data, SoX, and the package in recipes/black_boxes. Fits hear training speakers
only, and no recorded noise.
"""

import collections
import functools
import itertools
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import tetrasim
from benchmarks.harness import data_folder, pieces, row, speed, table, utterances
from tests.flawed import FLAWS
from tetrasim.audio.spectra import RATE, log_mel_distance
from tetrasim.calibration.job import fit_recordings
from tetrasim.calibration.probe import make_probe
from tetrasim.calibration.recordings import aligned_pair
from tetrasim.calibration.result import Calibration
from tetrasim.calibration.unpaired import fit_unpaired
from tetrasim.corpus.loading import distinct_utterances, load_utterances

RADIOS = Path(__file__).parents[1] / "recipes" / "radios"
PLAIN = {"handheld": "amr475", "vehicle": "tetra", "gated": "gsm", "console": "tetra"}
HANDSETS = {"speex": "tetra", "rnnoise": "tetra", "noisereduce": "amr475", "ffmpeg": "tetra"}
AN4, READ = ("AN4", "AN4 in noise"), ("read", "read in noise")
_SHIFT = 77  # samples, so that the second pass has the codec's frames fall elsewhere


@functools.cache
def _test_set(name: str) -> list[np.ndarray]:
    manifest = "an4/test.jsonl" if name in AN4 else "read-speech/test-other.jsonl"
    speech = utterances(manifest, RATE)[:: 1 if name in AN4 else 2]
    if not name.endswith("noise"):
        return speech
    noise = {"type": "noise", "file": str(data_folder() / "noise"), "snr_db": {"uniform": [5, 20]}}
    surroundings = tetrasim.Channel([noise])
    return [surroundings(x, RATE, key=str(number)) for number, x in enumerate(speech)]


def _distance(real: list[np.ndarray], others: Iterable[np.ndarray]) -> float:
    squares = [log_mel_distance(*pair) ** 2 for pair in zip(real, others, strict=True)]
    return float(np.sqrt(np.mean(squares)))


def _loaded(fit: Calibration, folder: Path) -> tetrasim.Channel:
    fit.save(path := Path(tempfile.mkdtemp(dir=folder), "fit.toml"), force=True)
    return tetrasim.load_channel(path)


class Radio:
    """A stand-in, and the verdicts of all fits to it beside the least that each really closes."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.codec, self._folder = name, (PLAIN | HANDSETS)[name], folder
        self.channel = tetrasim.load_channel(RADIOS / f"{name}.toml")
        self.verdicts: list[tuple[str, float]] = []
        self.truth = functools.cache(self._truth)

    def _truth(self, test: str) -> tuple[list[np.ndarray], float, float]:
        """Its output, and how far from that the codec alone and a second pass lie."""
        speech, codec = _test_set(test), tetrasim.Channel([{"type": "codec", "name": self.codec}])
        real = [self.channel(x, RATE) for x in speech]
        again = (self.channel(np.pad(x, (_SHIFT, 0)), RATE, seed=1)[_SHIFT:] for x in speech)
        return real, _distance(real, (codec(x, RATE) for x in speech)), _distance(real, again)

    def fit(self, *clips: np.ndarray, flaw=lambda y: y, codec: str | None = None) -> Calibration:
        pairs = [aligned_pair(x, flaw(self.channel(x, RATE))) for x in clips]
        return fit_recordings(pairs, codec or self.codec)

    def distance(self, fit: Calibration, test: str) -> float:
        channel = _loaded(fit, self._folder)
        return _distance(self.truth(test)[0], (channel(x, RATE, seed=2) for x in _test_set(test)))

    def closed(self, fit: Calibration, *tests: str) -> list[float]:
        """In per cent. The verdict is always held against AN4, in quiet and in noise."""
        shares = {}
        for test in {*tests, *AN4}:
            _, plain, repeat = self.truth(test)
            shares[test] = 100 * (plain - self.distance(fit, test)) / (plain - repeat)
        self.verdicts.append((fit.verdict.grade, min(shares[test] for test in AN4)))
        return [round(shares[test]) for test in tests]


def _readers() -> list[list[np.ndarray]]:
    """Two sets of eight readers, whose utterances take turns."""
    by_reader = collections.defaultdict(list)
    listed = distinct_utterances(data_folder() / "read-speech" / "train-clean.jsonl")
    for utterance, x, _ in load_utterances(listed, RATE):
        by_reader[utterance.speaker].append(x)
    readers = [by_reader[name] for name in sorted(by_reader)]
    turns = (itertools.zip_longest(*eight) for eight in (readers[:8], readers[8:16]))
    return [[x for turn in each for x in turn if x is not None] for each in turns]


def _handsets(radios: list[Radio], minute: np.ndarray, folder: Path) -> None:
    table("radio", "gap in noise, dB", *AN4, *READ, "verdict", "seconds", "speed")
    clips, preset = pieces(10, RATE), tetrasim.load_channel("tetra-radio")
    for radio in radios:
        start = time.perf_counter()
        fit = radio.fit(make_probe(), minute)
        seconds = time.perf_counter() - start
        ours, theirs = (
            speed(functools.partial(channel, rate=RATE), clips, RATE)
            for channel in (_loaded(fit, folder), preset)
        )
        gap = "{1:.1f} to {2:.1f}".format(*radio.truth("AN4 in noise"))
        row(
            radio.name,
            gap,
            *radio.closed(fit, *AN4, *READ),
            fit.verdict.grade,
            seconds,
            ours / theirs,
        )


def _plain(radios: list[Radio], minute: np.ndarray, train: list[np.ndarray]) -> None:
    table(
        "radio", "gap, dB", "a minute of pairs", "seconds", "logs of AN4", "logs of eight readers"
    )
    heard, others = _readers()
    for radio in radios:
        start = time.perf_counter()
        paired = radio.fit(minute)
        seconds = time.perf_counter() - start
        shares = radio.closed(paired, "AN4")
        for logs, clean, test in ((train[:420:4], train[440::7], "AN4"), (heard, others, "read")):
            fit = fit_unpaired((radio.channel(x, RATE) for x in logs), clean, radio.codec)
            shares += radio.closed(fit, test)
        row(
            radio.name,
            "{1:.1f} to {2:.1f}".format(*radio.truth("AN4")),
            shares[0],
            seconds,
            *shares[1:],
        )


def _flaws(radio: Radio, minute: np.ndarray) -> None:
    table("flaw", "distance, dB", "reported")
    for name, flaw in {"none": lambda y: y, **FLAWS}.items():
        fit = radio.fit(minute, flaw=flaw)
        radio.closed(fit)
        row(name, radio.distance(fit, "AN4"), fit.findings.get("Left out of pair 1", "")[:24])


def _poor_fits(radios: list[Radio], minute: np.ndarray) -> None:
    """Too little, the wrong conditions, the wrong codec or a bad link."""
    link = {"type": "loss", "rate": 0.3, "burst": 3}
    weak = tetrasim.Channel([{"type": "codec", "name": "tetra", "link": link}])
    short = make_probe()[: 18 * RATE], minute[: 10 * RATE]
    for radio, other in itertools.pairwise([*radios, radios[0]]):
        radio.closed(radio.fit(minute[: 15 * RATE]))
        if radio.name in HANDSETS:
            radio.closed(radio.fit(*short, codec="none"))
            other.closed(other.fit(*short, flaw=lambda y: weak(y, RATE)))


def fits() -> None:
    train = utterances("an4/train.jsonl", RATE)
    minute = np.concatenate(train[::37])[: 60 * RATE]
    with tempfile.TemporaryDirectory() as name:
        handsets, plain = ([Radio(r, Path(name)) for r in group] for group in (HANDSETS, PLAIN))
        _handsets(handsets, minute, Path(name))
        _plain(plain, minute, train)
        _flaws(plain[-1], minute)
        _poor_fits(handsets, minute)
    table("verdict", "fits", "closed in the worse of quiet and noise, %")
    verdicts = [verdict for radio in handsets + plain for verdict in radio.verdicts]
    for grade in ("good", "rough", "failed"):
        shares = sorted(round(share) for given, share in verdicts if given == grade)
        row(grade, len(shares), f"{shares[0]} to {shares[-1]}" if shares else "")
