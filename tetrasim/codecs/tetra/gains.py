"""Gains, which travel as the log2 energies that the two parts of the excitation should have.

`energies` points at the pitch and the pulse energy of the latest subframe. A *unit energy* is what
a vector would bring to the output at a gain of 1.
"""

import math

import numpy as np

from tetrasim.codecs.tetra.constants import BLOCK, SUBFRAME
from tetrasim.codecs.tetra.filters import dot, impulse_response
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import Pointer, Vector, fill, first_set, load, smallest, vectors

MAX_PITCH_GAIN = 1.2
GAIN_ROWS = 64
_ENERGY_SCALE = 2 ** (-1362 / 256)
_MAX_PITCH_ENERGY, _MAX_PULSE_ENERGY = 27.0, 25.0
_PREDICTION_OFFSET = 3
_FADE = 0.5  # in each subframe of a bad frame: 6 dB a frame


@step
def synthesis_gain(a: Pointer) -> Vector:
    """The energy of the impulse response of 1/A(z), for a block of frames in lanes."""
    response = vectors(SUBFRAME)
    impulse_response(a, response)
    energy = fill(0, BLOCK)
    for n in range(SUBFRAME):
        energy += response[n] * response[n]
    return energy


@inline
def unit_energies(filter_gain: float, v: Vector, c: Vector) -> tuple[float, float]:
    """The unit energies of the adaptive vector and of the pulse vector."""
    scale = _ENERGY_SCALE * filter_gain
    return scale * (1 + dot(v, v)), scale * dot(c, c)


@inline
def _predict(own: float, other: float) -> float:
    return max(0.0, own / 2 + other / 4 - _PREDICTION_OFFSET)


@inline
def prediction_errors(
    energies: Pointer, units: tuple[float, float], pitch_gain: float, pulse_gain: float
) -> tuple[float, float]:
    """The codebook row that would give exactly these gains."""
    pitch = math.log2(units[0] * (pitch_gain * pitch_gain + 2.0**-24))
    pulse = math.log2(units[1] * (pulse_gain * pulse_gain + 1))
    return pitch - _predict(energies[0], energies[1]), pulse - _predict(energies[1], energies[0])


@inline
def nearest_gain_row(columns: Pointer, pitch_error: float, pulse_error: float) -> int:
    """The row at the smallest Euclidean distance, in a codebook stored column by column."""
    pitch = load(columns, GAIN_ROWS) - pitch_error
    pulse = load(columns + GAIN_ROWS, GAIN_ROWS) - pulse_error
    distance = pitch * pitch + pulse * pulse
    return first_set(distance == smallest(distance))


@inline
def decode_energies(energies: Pointer, columns: Pointer, row: int) -> None:
    """Move the energies on to a subframe with this gain index."""
    pitch, pulse = energies[0], energies[1]
    energies[0] = min(_predict(pitch, pulse) + columns[row], _MAX_PITCH_ENERGY)
    energies[1] = min(_predict(pulse, pitch) + columns[GAIN_ROWS + row], _MAX_PULSE_ENERGY)


@inline
def fade_energies(energies: Pointer) -> None:
    """Move the energies on to a subframe of a bad frame."""
    energies[0] = max(energies[0] - _FADE, 0.0)
    energies[1] = max(energies[1] - _FADE, 0.0)


@inline
def gains(energies: Pointer, units: tuple[float, float]) -> tuple[float, float]:
    """The pitch gain and the pulse gain that reach the energies."""
    pitch = math.sqrt(2.0 ** np.float64(energies[0]) / units[0])
    pulse = math.sqrt(2.0 ** np.float64(energies[1]) / units[1])
    return min(pitch, MAX_PITCH_GAIN), pulse
