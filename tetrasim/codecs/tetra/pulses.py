"""The algebraic codebook: four signed pulses and their shaping response.

Pulse 0 takes any even position and has amplitude sqrt(2). Pulses 1 to 3 have amplitudes -1, +1, -1
and take the eight positions 8k + 2, 8k + 4 and 8k + 6, their *tracks*. The shift bit moves all.
"""

import numpy as np

from tetrasim.codecs.tetra.constants import ORDER, PULSES, SHIFT, SIGN, SUBFRAME, WIDE
from tetrasim.codecs.tetra.filters import expand, powers, respond, trim
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import (
    Pointer,
    Vector,
    address,
    load,
    store,
    vectors,
    where,
    zero_vectors,
)

ALPHA = np.float32(2896 / 2048)  # the amplitude of pulse 0
_SHAPING_ZEROS, _SHAPING_POLES = powers(0.75), powers(0.85)
_TERMS = ORDER + 1
_ECHO = 0.8
_TIMES = np.arange(WIDE, dtype=np.float32)


@step
def shaping_response(a: Pointer, f: Pointer) -> None:
    """The impulse response of A(z/0.75) / A(z/0.85), for a block of frames in lanes."""
    numerator, denominator = zero_vectors(SUBFRAME), vectors(_TERMS)
    expand(a, _SHAPING_ZEROS, numerator)
    expand(a, _SHAPING_POLES, denominator)
    respond(denominator, numerator, f)


@inline
def add_echoes(response: Pointer, period: int, echoed: Pointer) -> None:
    """Filter by 1 / (1 - 0.8 z^-period). The 60 numbers before `response` are read, but not used."""
    y, gain = load(response, WIDE), _ECHO
    late = period
    while late < SUBFRAME:
        has_begun = load(address(_TIMES), WIDE) >= late
        y += gain * where(has_begun, load(response - late, WIDE), 0)
        gain *= _ECHO
        late += period
    store(echoed, trim(y))


@inline
def place_pulses(response: Pointer, fields: Pointer) -> Vector:
    """The sum of four copies of a padded response, placed and signed as a subframe's fields say."""
    index, shifted = fields[PULSES], response - fields[SHIFT]
    pulses = (
        ALPHA * load(shifted - 2 * (index & 31), WIDE)
        - load(shifted - (8 * (index >> 5 & 7) + 2), WIDE)
        + load(shifted - (8 * (index >> 8 & 7) + 4), WIDE)
        - load(shifted - (8 * (index >> 11 & 7) + 6), WIDE)
    )
    return trim(pulses * (1 - 2 * fields[SIGN]))
