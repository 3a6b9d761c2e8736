"""The TETRA speech decoder (EN 300 395-2), with its concealment of bad frames."""

import numpy as np

from tetrasim.codecs.tetra.bitstream import unpack
from tetrasim.codecs.tetra.constants import (
    BLOCK,
    FIELDS,
    FRAME,
    FRAME_BITS,
    GAIN,
    HISTORY,
    LSP_FIELDS,
    ORDER,
    PADDED,
    PITCH,
    SUBFRAME,
    SUBFRAME_FIELDS,
    SUBFRAMES,
    WIDE,
)
from tetrasim.codecs.tetra.filters import PENDING, begin_synthesis, synthesise, to_rows, write_pcm
from tetrasim.codecs.tetra.gains import (
    decode_energies,
    fade_energies,
    gains,
    synthesis_gain,
    unit_energies,
)
from tetrasim.codecs.tetra.lsp import INITIAL_LSP, decode_lsp, interpolate
from tetrasim.codecs.tetra.pitch import adaptive_vector, decode_lag, whole
from tetrasim.codecs.tetra.pulses import add_echoes, place_pulses, shaping_response
from tetrasim.numerics.jit import kernel, step
from tetrasim.numerics.vectors import (
    LANES,
    Pointer,
    address,
    floats,
    integers,
    store,
    zero_vectors,
    zeros,
)

_INITIAL_LAG = 3 * 60

# A *plan* holds all that a subframe needs and that follows from the LSPs alone.
_A = 0  # coefficients of A(z)
_FILTER_GAIN = LANES - 1
_F = LANES  # shaping response
_PLAN = _F + WIDE
_PLAN_ROOM = WIDE + SUBFRAMES * BLOCK * _PLAN  # `add_echoes` reads before the first

_SIGNAL_ROOM = HISTORY + BLOCK * FRAME + WIDE
_TRACK_ROOM = 2 * ORDER
_FIELD_ROOM = (1 + BLOCK) * FIELDS


@step
def _plan_subframes(track: Pointer, plans: Pointer) -> None:
    """Write a plan for each subframe of a block, in the order of time."""
    plan = zero_vectors(_PLAN)
    for j in range(SUBFRAMES):
        interpolate(track, j, plan + _A)
        shaping_response(plan + _A, plan + _F)
        plan[_FILTER_GAIN] = synthesis_gain(plan + _A)
        to_rows(plan, _PLAN, plans + j * _PLAN, SUBFRAMES * _PLAN)


@kernel
def decode(
    bits: np.ndarray,
    bad: np.ndarray,
    lsp_codebooks: tuple[np.ndarray, ...],
    gain_columns: np.ndarray,
    pcm: np.ndarray,
) -> None:
    """Decode `bits` (frames, 137), but for the frames flagged `bad`, to int16 `pcm`."""
    excitation = zeros(_SIGNAL_ROOM) + HISTORY
    speech = zeros(_SIGNAL_ROOM) + HISTORY
    energies, latest = zeros(2), floats(ORDER)
    for i in range(ORDER):
        latest[i] = INITIAL_LSP[i]
    block_fields = integers(_FIELD_ROOM) + FIELDS  # preceded by those of the frame before
    for i in range(-FIELDS, 0):
        block_fields[i] = 0
    track, plans = zero_vectors(_TRACK_ROOM), floats(_PLAN_ROOM) + WIDE
    shaped_f, pending = zeros(PADDED) + WIDE, floats(PENDING)
    lag = first_lag = _INITIAL_LAG

    for first in range(0, len(bits), BLOCK):
        frames = min(BLOCK, len(bits) - first)
        for frame in range(frames):
            fields = block_fields + frame * FIELDS
            if bad[first + frame]:  # the pulses of the last good frame serve again
                for i in range(FIELDS):
                    fields[i] = fields[i - FIELDS]
            else:
                unpack(address(bits) + (first + frame) * FRAME_BITS, fields)
            decode_lsp(fields, not bad[first + frame], lsp_codebooks, track, frame, latest)
        _plan_subframes(track, plans)

        for frame in range(frames):
            for j in range(SUBFRAMES):
                fields = block_fields + (frame * FIELDS + LSP_FIELDS + j * SUBFRAME_FIELDS)
                if bad[first + frame]:
                    lag = 3 * whole(lag)
                    fade_energies(energies)
                else:
                    lag = decode_lag(fields[PITCH], j, first_lag)
                    first_lag = lag if j == 0 else first_lag
                    decode_energies(energies, address(gain_columns), fields[GAIN])

                plan = plans + (frame * SUBFRAMES + j) * _PLAN
                now = frame * FRAME + j * SUBFRAME
                add_echoes(plan + _F, whole(lag), shaped_f)
                v = adaptive_vector(excitation + now, lag)
                c = place_pulses(shaped_f, fields)
                pitch_gain, pulse_gain = gains(energies, unit_energies(plan[_FILTER_GAIN], v, c))
                store(excitation + now, pitch_gain * v + pulse_gain * c)
                begin_synthesis(plan + _A, excitation + now, speech + now, pending)
                synthesise(plan + _A, excitation + now, speech + now, SUBFRAME, pending)

        write_pcm(speech, frames * FRAME, address(pcm) + first * FRAME)
        for n in range(-HISTORY, 0):
            excitation[n] = excitation[BLOCK * FRAME + n]
            speech[n] = speech[BLOCK * FRAME + n]
        for i in range(-FIELDS, 0):
            block_fields[i] = block_fields[frames * FIELDS + i]
