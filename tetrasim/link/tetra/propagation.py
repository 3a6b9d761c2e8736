"""Multipath fading, at one sample a symbol after an ideal matched filter.

The tap profiles are those that public TETRA simulators give for EN 300 392-2.
"""

import functools
import re

import numpy as np

from tetrasim.errors import SettingError
from tetrasim.numerics.jit import inline, kernel
from tetrasim.numerics.transposition import transpose
from tetrasim.numerics.vectors import (
    LANES,
    REGISTER,
    Pointer,
    Vector,
    address,
    fill,
    floats,
    load,
    store,
)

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
_WAVE_NUMBERS = np.arange(float(_WAVES))
_DIRECT_WAVE = _WAVES // 4  # which of them is the line of sight, if there is one
_DIRECT_SHARE = {"RA": 0.5, "static": 1}  # of the power
_LINE_OF_SIGHT_DOPPLER = 0.7
_ONE_SYMBOL = np.ones(1, np.int64)
_GAIN_ROOM = 2 * BURST
_RUN = 32  # symbols whose gains are summed at once
_ROW = 2 * _RUN  # real, then imaginary
_TABLE_ROOM = _WAVES * _ROW


@functools.lru_cache(maxsize=256)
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


@inline
def _turned(re: Vector, im: Vector, by_re: Vector, by_im: Vector) -> tuple[Vector, Vector]:
    return re * by_re - im * by_im, re * by_im + im * by_re


@inline
def _tabulate(turn_re: Vector, turn_im: Vector, table: Pointer) -> tuple[Vector, Vector]:
    """Write a row for each wave: how far it turns by each symbol of a run. Returns its whole turn."""
    by_symbol = floats(_TABLE_ROOM)
    re, im = fill(1, _WAVES), fill(0, _WAVES)
    for k in range(_RUN):
        store(by_symbol + k * _WAVES, re)
        store(by_symbol + (_RUN + k) * _WAVES, im)
        re, im = _turned(re, im, turn_re, turn_im)
    for k in range(0, _ROW, REGISTER):
        for wave in range(0, _WAVES, REGISTER):
            transpose(by_symbol + (k * _WAVES + wave), _WAVES, table + (wave * _ROW + k), _ROW)
    return re, im


@inline
def _fade(
    re: Vector, im: Vector, leap_re: Vector, leap_im: Vector, table: Pointer, g: Pointer
) -> None:
    """A tap's gain over a burst, real and then imaginary: the sum of its turning waves."""
    start_re, start_im = floats(_WAVES), floats(_WAVES)
    for first in range(0, BURST, _RUN):
        store(start_re, re)
        store(start_im, im)
        g_re, g_im = fill(0, _RUN), fill(0, _RUN)
        for wave in range(_WAVES):
            turns = load(table + wave * _ROW, _RUN), load(table + (wave * _ROW + _RUN), _RUN)
            own_re, own_im = _turned(start_re[wave], start_im[wave], *turns)
            g_re, g_im = g_re + own_re, g_im + own_im
        store(g + first, g_re)
        store(g + (BURST + first), g_im)
        re, im = _turned(re, im, leap_re, leap_im)


@inline
def _add_tap(symbols: np.ndarray, pulse: np.ndarray, g: Pointer, received: np.ndarray) -> None:
    """received(k) += g(k) * sum of pulse(m) symbols(k - m), in one burst."""
    for k in range(0, BURST, LANES):
        s_re, s_im = fill(0, LANES), fill(0, LANES)
        for m in range(2 * REACH + 1):
            s_re += pulse[m] * load(address(symbols[0]) + (k + 2 * REACH - m), LANES)
            s_im += pulse[m] * load(address(symbols[1]) + (k + 2 * REACH - m), LANES)
        g_re, g_im = load(g + k, LANES), load(g + (BURST + k), LANES)
        r_re, r_im = address(received[0]) + k, address(received[1]) + k
        store(r_re, load(r_re, LANES) + (g_re * s_re - g_im * s_im))
        store(r_im, load(r_im, LANES) + (g_re * s_im + g_im * s_re))


@kernel
def _add_taps(
    symbols: np.ndarray,
    pulses: np.ndarray,
    waves: np.ndarray,
    amplitudes: np.ndarray,
    turns: np.ndarray,
    received: np.ndarray,
) -> None:
    """`waves` at each slot's start, and their `turns` in a symbol, are as `_phasors` gives them."""
    g, amplitude = floats(_GAIN_ROOM), load(address(amplitudes), _WAVES)
    table = floats(_TABLE_ROOM)
    for tap in range(len(pulses)):
        turn_re = load(address(turns[0, tap]), _WAVES)
        turn_im = load(address(turns[1, tap]), _WAVES)
        leap_re, leap_im = _tabulate(turn_re, turn_im, table)
        for slot in range(len(received)):
            re = amplitude * load(address(waves[0, tap, slot]), _WAVES)
            im = amplitude * load(address(waves[1, tap, slot]), _WAVES)
            _fade(re, im, leap_re, leap_im, table, g)
            _add_tap(symbols[slot], pulses[tap], g, received[slot])


@kernel
def _angles(phases: np.ndarray, cycles: np.ndarray, times: np.ndarray, angles: np.ndarray) -> None:
    """Of each tap's waves at each time, in an array (taps, times, waves)."""
    for tap in range(len(phases)):
        for t in range(len(times)):
            for wave in range(_WAVES):
                turned = phases[tap, wave] + times[t] * cycles[tap, wave]
                angles[tap, t, wave] = 2 * np.pi * (turned - np.floor(turned))


def _phasors(phases: np.ndarray, cycles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """An array (2, taps, times, waves), real and imaginary."""
    phasors = np.empty((2, len(phases), len(times), _WAVES), np.float32)
    _angles(phases, cycles, times, angles := phasors[1])
    np.cos(angles, out=phasors[0])
    np.sin(angles, out=angles)
    return phasors


@functools.cache
def _amplitudes(profile: str) -> np.ndarray:
    """Of a tap's waves."""
    power = np.full(_WAVES, 1 / _WAVES)
    if direct := _DIRECT_SHARE.get(profile):
        power[:] = (1 - direct) / (_WAVES - 1)
        power[_DIRECT_WAVE] = direct
    return np.sqrt(power).astype(np.float32)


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
        self._amplitudes = _amplitudes(profile)
        offsets, self._phases = rng.random((2, len(self._pulses), _WAVES))
        directions = np.cos(np.pi * (_WAVE_NUMBERS + offsets) / _WAVES)
        if profile in _DIRECT_SHARE:
            directions[:, _DIRECT_WAVE] = _LINE_OF_SIGHT_DOPPLER
        doppler_hz = speed_kmh / _LIGHT_KM_H * carrier_mhz * 1e6
        self._cycles = directions * doppler_hz / SYMBOL_RATE  # in a symbol
        self._turns = _phasors(np.zeros(offsets.shape), self._cycles, _ONE_SYMBOL)

    def add(self, symbols: np.ndarray, starts: np.ndarray, received: np.ndarray) -> None:
        """Add what arrives of `symbols` (slots, 2, REACH + BURST + REACH), sent at symbol `starts`."""
        waves = _phasors(self._phases, self._cycles, starts)
        _add_taps(symbols, self._pulses, waves, self._amplitudes, self._turns, received)
