"""The ways in which a recording of a radio goes wrong, at 8 kHz. The benchmarks use them too."""

import numpy as np

from tetrasim.audio.levels import active_level_db, amplitude


def _places(y, count):
    return np.linspace(0.04 * len(y), 0.93 * len(y), count).astype(int)


def _speech_level(y):
    return amplitude(active_level_db(y, 8000))


def drop_outs(y):
    y = y.copy()
    for start, length in zip(_places(y, 10), np.geomspace(500, 6000, 10).astype(int), strict=True):
        y[start : start + length] = 0
    return y


def beeps(y):
    y, level = y.copy(), _speech_level(y)
    for start, hz in zip([0, *_places(y, 6)], np.linspace(700, 1900, 7), strict=True):
        y[start : start + 2000] += 2 * level * np.sin(2 * np.pi * hz * np.arange(2000) / 8000)
    return y


def squelch_tails(y):
    y, level, rng = y.copy(), _speech_level(y), np.random.default_rng(0)
    for start in _places(y, 6):
        y[start : start + 1600] = rng.normal(0, 1.5 * level, 1600)
    return y


def skip(y):
    return np.delete(y, np.s_[len(y) // 2 : len(y) // 2 + 2400])


def early_end(y):
    """After three fifths come a squelch tail and the recorder's own hiss."""
    y, end, rng = y.copy(), len(y) * 3 // 5, np.random.default_rng(0)
    y[end:] = rng.normal(0, 1e-4, len(y) - end)
    y[end : end + 1600] = rng.normal(0, _speech_level(y), 1600)
    return y


FLAWS = {
    "drop-out": drop_outs,
    "beep": beeps,
    "noise burst": squelch_tails,
    "skip": skip,
    "early end": early_end,
}
