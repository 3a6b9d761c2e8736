"""Finding the delay and clock drift between sent and received speech, through a codec. At 8 kHz."""

from typing import NamedTuple

import numpy as np
import soxr
from scipy import ndimage, signal, stats

from tetrasim.audio.spectra import BIN_HZ, HOP, RATE, decibels, power_spectra
from tetrasim.errors import AudioError
from tetrasim.numerics.arrays import padded

_BAND = (BIN_HZ >= 300) & (BIN_HZ <= 3300)  # what every radio passes
_DEPTH_DB = 40  # below the loud parts; the rest is each side's own noise
_PIECE_SECONDS = 2
MAX_DRIFT = 0.005
_DRIFT_FROM_SECONDS = 6  # a shorter pair cannot show it
_FINE_REACH = 160  # samples
# Other words of the same talker stay below this agreement of phase, and below the first likeness
# plus the second over the root of the seconds. Only the likeness survives a vocoder.
_CHANCE_AGREEMENT = 3.5
_CHANCE_LIKENESS = 0.16, 0.25
_LEAST_SECONDS = 0.5
MOST_SENT_SECONDS, MOST_RECEIVED_SECONDS = 180, 600  # the search for drift grows with their square


class Alignment(NamedTuple):
    """Sent sample n arrives as received sample ``delay + (1 + drift) * n``."""

    delay: float
    drift: float

    def apply(self, received: np.ndarray, length: int) -> np.ndarray:
        """The received audio on the sender's clock, with zeros where there is none."""
        start = round(self.delay)
        x = padded(received[max(start, 0) :], min(max(-start, 0), 2 * length), 2 * length)
        x = x[: round(length * (1 + 2 * MAX_DRIFT)) + 64]
        if abs(self.drift) * length > 0.5:
            # By way of a high rate, soxr's roll-off leaves the top of the band alone.
            doubled = signal.resample(x, 2 * len(x)).astype(np.float32)
            x = soxr.resample(doubled, 2 * RATE * (1 + self.drift), 2 * RATE)[::2]
        return padded(x, 0, length)

    def describe(self) -> str:
        return f"delay {self.delay / RATE:.4f} s, clock drift {round(self.drift * 1e6):+} ppm"

    def covered(self, received_length: int, length: int) -> slice:
        """The sent samples for which there are received ones."""
        first, last = (round((n - self.delay) / (1 + self.drift)) for n in (0, received_length))
        return slice(max(first, 0), max(min(last, length), 0))


def features(x: np.ndarray) -> np.ndarray:
    """The detail of a spectrogram that filters, compressors and codecs leave in place."""
    power = power_spectra(x)[:, _BAND]
    power /= power.mean(axis=0) + 1e-20
    level = decibels(power + np.percentile(power, 99) * 10 ** (-_DEPTH_DB / 10))
    level -= ndimage.uniform_filter1d(level, 41, axis=0)
    return level - 0.8 * level.mean(axis=1, keepdims=True)  # any two utterances start and stop


def _feature_match(sent: np.ndarray, received: np.ndarray, mode: str) -> np.ndarray:
    bands = (signal.correlate(r, s, mode, "fft") for s, r in zip(sent.T, received.T, strict=True))
    return np.sum(list(bands), axis=0)


def best_lag(sent: np.ndarray, received: np.ndarray) -> int:
    """In frames, between two arrays of `features`."""
    return int(_feature_match(sent, received, "full").argmax()) - (len(sent) - 1)


def peak_place(values: np.ndarray) -> float:
    """The place of the maximum, between samples."""
    i = int(values.argmax())
    if not 0 < i < len(values) - 1:
        return i
    before, peak, after = values[i - 1 : i + 2]
    return i + float(0.5 * (before - after) / min(before - 2 * peak + after, -1e-30))


def _line(points: list[tuple[float, float, float]]) -> tuple[Alignment, float]:
    """A line through the stronger of (time, lag, strength), and their median distance from it."""
    times, lags, strengths = np.array(points).T
    strong = strengths >= 0.3 * np.percentile(strengths, 90)
    times, lags, drift = times[strong], lags[strong], 0.0
    if len(times) >= 4 and np.ptp(times) >= _DRIFT_FROM_SECONDS * RATE:
        drift = float(np.clip(stats.siegelslopes(lags, times)[0], -MAX_DRIFT, MAX_DRIFT))
    delay = float(np.median(lags - drift * times))
    return Alignment(delay, drift), float(np.median(abs(lags - delay - drift * times)))


def _by_spectrogram(sent: np.ndarray, received: np.ndarray) -> Alignment:
    ours, theirs = features(sent), features(received)
    lag = best_lag(ours, theirs)
    reach = 3 + round(MAX_DRIFT * len(ours))
    size = _PIECE_SECONDS * RATE // HOP
    margin = len(ours) + reach
    theirs, points = np.pad(theirs, ((margin, margin), (0, 0))), []
    for start in range(0, max(1, len(ours) - size // 2), size):
        piece, first = ours[start : start + size], margin + start + lag - reach
        match = _feature_match(piece, theirs[first : first + len(piece) + 2 * reach], "valid")
        middle = start + len(piece) / 2
        points.append((middle * HOP, (lag - reach + peak_place(match)) * HOP, max(match.max(), 0)))
    return _line(points)[0]


def _by_waveform(sent: np.ndarray, received: np.ndarray) -> tuple[Alignment, float]:
    """What is left between nearly aligned signals, from their whitened cross-correlation."""
    hz, points = np.fft.rfftfreq(2 * RATE, 1 / RATE), []
    band = (hz > 300) & (hz < 2000)  # where a speech codec keeps the waveform
    for start in range(0, len(sent), RATE):
        ours, theirs = (np.fft.rfft(x[start : start + RATE], 2 * RATE) for x in (sent, received))
        cross = theirs * ours.conj() * band
        cross /= np.sqrt(abs(cross) + 1e-20)
        # The envelope, since filters turn the phase and a radio may invert the signal.
        match = abs(np.roll(np.fft.ifft(cross, 2 * RATE), _FINE_REACH)[: 2 * _FINE_REACH + 1])
        points.append((start + RATE / 2, peak_place(match) - _FINE_REACH, match.max()))
    return _line(points)


def likeness(sent: np.ndarray, received: np.ndarray) -> float:
    """The correlation between the harmonics in the spectrograms of aligned signals."""
    ours, theirs = features(sent), features(received)
    weight = np.sqrt((ours * ours).mean(axis=1, keepdims=True))  # pauses say nothing
    ours, theirs = (((x - ndimage.uniform_filter1d(x, 9)) * weight).ravel() for x in (ours, theirs))
    return float(ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-20))


def phase_agreement(sent: np.ndarray, received: np.ndarray) -> float:
    """How steady the phase between aligned signals is, in multiples of what chance gives."""
    ours, theirs = (signal.stft(x, nperseg=256)[2][10:64] for x in (sent, received))
    cross = theirs * ours.conj()
    votes = (
        cross
        / (abs(cross) + 1e-30)
        * (abs(ours) >= np.percentile(abs(ours), 60, axis=1, keepdims=True))
    )
    return float(
        np.mean(abs(votes.sum(axis=1)) ** 2 / np.maximum(np.count_nonzero(votes, axis=1), 1))
    )


def align(sent: np.ndarray, received: np.ndarray) -> Alignment:
    """How `received` lies against `sent`. Raises `AudioError` if it is not a recording of it."""
    for x, which in ((sent, "sent"), (received, "received")):
        if len(x) < _LEAST_SECONDS * RATE or not x.any():
            raise AudioError(f"the {which} audio is silent or shorter than {_LEAST_SECONDS} s")
    found = _by_spectrogram(sent, received)
    rest, scatter = _by_waveform(sent, found.apply(received, len(sent)))
    if scatter < 4:  # samples; a vocoder keeps no waveform
        found = Alignment(round(found.delay) + rest.delay, found.drift + rest.drift)
    both = found.covered(len(received), len(sent))
    pair = (sent[both], found.apply(received, len(sent))[both])
    seconds = len(sent[both]) / RATE
    if seconds < max(_LEAST_SECONDS, 0.5 * min(len(sent), len(received)) / RATE) or (
        phase_agreement(*pair) < _CHANCE_AGREEMENT
        and likeness(*pair) < _CHANCE_LIKENESS[0] + _CHANCE_LIKENESS[1] / seconds**0.5
    ):
        raise AudioError("these do not belong together: the sent audio is not in the received one")
    return found
