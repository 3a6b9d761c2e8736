"""Multipath fading, at one sample a symbol after an ideal matched filter.

The tap profiles are those that public TETRA simulators give for EN 300 392-2.
"""

import functools
import re

import numpy as np

from tetrasim.errors import SettingError
from tetrasim.numerics.jit import kernel
from tetrasim.numerics.vectors import LANES, address, fill, floats, load, store, total

SYMBOL_RATE = 18_000
BURST = 256  # a slot's 255 symbols and a zero
REACH = 6  # symbols on each side that the pulse spreads over
# Each tap's delay in microseconds and its mean power in dB.
PROFILES = {
    "static": ((0, 0),),
    "TU": ((0, 0), (5, -22.3)),  # typical urban
    "BU": ((0, 0), (5, -3.0)),  # bad urban
    "HT": ((0, 0), (15, -8.6)),  # hilly terrain
    "RA": ((0, 0),),  # rural area, with a line of sight
}
_ROLL_OFF = 0.35
_LIGHT_KM_H = 299_792.458 * 3600
_WAVES = 64  # plane waves that add up to one Rayleigh tap
_LINE_OF_SIGHT_DOPPLER = 0.7


def parse_model(name: str) -> tuple[str, float | None]:
    """The profile and the speed in km/h, if any, in a name such as TU50."""
    match = re.fullmatch(r"(static)|(tu|bu|ht|ra)[ _-]?(\d{1,4}(?:\.\d+)?)?", name.strip().lower())
    if not match:
        raise SettingError(
            f"unknown model {name!r}; choose static, or TU, BU, HT or RA and a speed"
        )
    return match[1] or match[2].upper(), float(match[3]) if match[3] else None


@functools.cache
def _pulses(profile: str, late: float) -> np.ndarray:
    """For each tap, its amplitude times the raised cosine, sampled at the mean delay."""
    microseconds, db = np.array(PROFILES[profile]).T
    power = 10 ** (db / 10) / (10 ** (db / 10)).sum()
    offsets = (power @ microseconds - microseconds) * 1e-6 * SYMBOL_RATE - late
    a = np.arange(-REACH, REACH + 1) + offsets[:, None]
    cosine = np.sinc(a) * np.cos(np.pi * _ROLL_OFF * a) / (1 - (2 * _ROLL_OFF * a) ** 2)
    return (np.sqrt(power)[:, None] * cosine).astype(np.float32)


@kernel
def _add_tap(
    symbols: np.ndarray,
    pulse: np.ndarray,
    waves: np.ndarray,
    turns: np.ndarray,
    received: np.ndarray,
) -> None:
    """received(k) += g(k) * sum of pulse(m) symbols(k - m), where g is the sum of turning waves.

    The second axis of `symbols`, `waves` and `received` is the real and the imaginary part.
    """
    turn_re = load(address(turns[0]), _WAVES)
    turn_im = load(address(turns[1]), _WAVES)
    g_re, g_im = floats(BURST), floats(BURST)
    for slot in range(len(received)):
        re = load(address(waves[slot, 0]), _WAVES)
        im = load(address(waves[slot, 1]), _WAVES)
        for k in range(BURST):
            g_re[k], g_im[k] = total(re), total(im)
            re, im = re * turn_re - im * turn_im, re * turn_im + im * turn_re
        for k in range(0, BURST, LANES):
            s_re, s_im = fill(0, LANES), fill(0, LANES)
            for m in range(2 * REACH + 1):
                s_re += pulse[m] * load(address(symbols[slot, 0]) + (k + 2 * REACH - m), LANES)
                s_im += pulse[m] * load(address(symbols[slot, 1]) + (k + 2 * REACH - m), LANES)
            f_re, f_im = load(g_re + k, LANES), load(g_im + k, LANES)
            r_re = address(received[slot, 0]) + k
            r_im = address(received[slot, 1]) + k
            store(r_re, load(r_re, LANES) + (f_re * s_re - f_im * s_im))
            store(r_im, load(r_im, LANES) + (f_re * s_im + f_im * s_re))


def _phasors(cycles: np.ndarray) -> np.ndarray:
    """From (..., waves) to (..., 2, waves), real and imaginary."""
    angles = (2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)[..., None, :]
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=-2)


class RadioPath:
    """The way from one transmitter to the receiver, for the length of a call.

    Each tap is a sum of waves from evenly spread directions, which has the classical Doppler
    spectrum. `gain` is an amplitude, and the signal arrives `late` by that part of a symbol.
    """

    def __init__(
        self,
        profile: str,
        speed_kmh: float,
        carrier_mhz: float,
        rng: "np.random.Generator",
        gain: float = 1,
        late: float = 0,
    ) -> None:
        self._pulses = _pulses(profile, late) * np.float32(gain)
        shape = len(self._pulses), _WAVES
        directions = np.cos(np.pi * (np.arange(_WAVES) + rng.random(shape)) / _WAVES)
        power = np.full(shape, 1 / _WAVES)
        if profile in ("RA", "static"):  # one of the waves is the direct one
            direct = 0.5 if profile == "RA" else 1
            power[:] = (1 - direct) / (_WAVES - 1)
            power[:, _WAVES // 4] = direct
            directions[:, _WAVES // 4] = _LINE_OF_SIGHT_DOPPLER
        doppler_hz = speed_kmh / _LIGHT_KM_H * carrier_mhz * 1e6
        self._cycles = directions * doppler_hz / SYMBOL_RATE  # in a symbol
        self._turns = _phasors(self._cycles)
        self._phases = rng.random(shape)
        self._amplitudes = np.sqrt(power).astype(np.float32)

    def add(self, symbols: np.ndarray, starts: np.ndarray, received: np.ndarray) -> None:
        """Add what arrives of `symbols` (slots, 2, REACH + BURST + REACH), sent at symbol `starts`."""

        at_starts = self._phases[:, None] + starts[:, None] * self._cycles[:, None]
        waves = _phasors(at_starts) * self._amplitudes[:, None, None]
        for pulse, own_waves, turns in zip(self._pulses, waves, self._turns, strict=True):
            _add_tap(symbols, pulse, own_waves, turns, received)
