"""The TETRA speech encoder (EN 300 395-2): analysis by synthesis, 137 bits for 240 samples."""

import numpy as np

from tetrasim.codecs.tetra.analysis import PITCH_MEMORY, find_lsp, open_loop_pitch, remove_dc
from tetrasim.codecs.tetra.bitstream import pack
from tetrasim.codecs.tetra.constants import (
    BLOCK,
    FIELDS,
    FRAME,
    FRAME_BITS,
    GAIN,
    HISTORY,
    LOOKAHEAD,
    LSP_FIELDS,
    ORDER,
    PADDED,
    PITCH,
    SUBFRAME,
    SUBFRAME_FIELDS,
    SUBFRAMES,
    WIDE,
)
from tetrasim.codecs.tetra.filters import (
    all_pole,
    all_zero,
    convolve,
    dot,
    expand,
    powers,
    respond,
    to_lanes,
    to_rows,
    write_pcm,
)
from tetrasim.codecs.tetra.gains import (
    MAX_PITCH_GAIN,
    decode_energies,
    gains,
    nearest_gain_row,
    prediction_errors,
    synthesis_gain,
    unit_energies,
)
from tetrasim.codecs.tetra.lsp import INITIAL_LSP, decode_lsp, interpolate, nearest_rows
from tetrasim.codecs.tetra.pitch import adaptive_vector, encode_lag, search_lag, whole
from tetrasim.codecs.tetra.pulse_search import search_pulses
from tetrasim.codecs.tetra.pulses import add_echoes, place_pulses, shaping_response
from tetrasim.numerics.jit import inline, kernel, step
from tetrasim.numerics.vectors import (
    LANES,
    Pointer,
    Vector,
    address,
    as_floats,
    fill,
    floats,
    integers,
    load,
    rearrange,
    store,
    vectors,
    zero_vectors,
    zeros,
)

# What a frame would send if it had no codebooks: ten LSPs, then two gain errors a subframe.
UNQUANTISED = ORDER + 2 * SUBFRAMES

_ERROR_WEIGHTING = powers(0.85)

# A *plan* holds all that a subframe's search needs and that earlier decisions cannot change.
_RESIDUAL = 0
_POLES = WIDE  # coefficients of A(z/0.85), then zeros
_H = _POLES + 2 * LANES  # impulse response of H(z) = 1/A(z/0.85)
_F = _H + WIDE  # shaping response
_HF = _F + WIDE  # their convolution
_A = _HF + WIDE  # coefficients of A(z)
_FILTER_GAIN = _A + LANES - 1
_PLAN = _FILTER_GAIN + 1
_PLANS = SUBFRAMES * BLOCK * _PLAN

_PAST = 64  # samples kept before a block's input: the look-ahead and the filters' memory
_SPAN = _PAST + FRAME
_SPEECH_ROOM = _PAST + BLOCK * FRAME
_EXCITATION_ROOM = HISTORY + BLOCK * FRAME + WIDE
_TRACK_ROOM = 2 * ORDER
_FIELD_ROOM = BLOCK * FIELDS
_TERMS = ORDER + 1

_widen = rearrange(n if n < LANES else -1 for n in range(WIDE))


@step
def _plan_subframes(s: Pointer, track: Pointer, plans: Pointer) -> None:
    """Write a plan for each subframe of a block, in the order of time."""
    plan = zero_vectors(_PLAN)
    a = plan + _A
    for j in range(SUBFRAMES):
        interpolate(track, j, a)
        all_zero(a, s + j * SUBFRAME, plan + _RESIDUAL)
        expand(a, _ERROR_WEIGHTING, plan + _POLES)
        respond(plan + _POLES, a, 1, plan + _H)
        shaping_response(a, plan + _F)
        respond(plan + _POLES, plan + _F, SUBFRAME, plan + _HF)
        plan[_FILTER_GAIN] = synthesis_gain(a)
        to_rows(plan, _PLAN, plans + j * _PLAN, SUBFRAMES * _PLAN)


@inline
def _target(plan: Pointer, error: Pointer) -> Vector:
    """The residual through H(z), whose memory is the end of the last subframe's weighted error."""
    ringing = fill(0, LANES)  # the input that has the same effect as that memory
    for i in range(1, ORDER + 1):
        ringing -= error[SUBFRAME - i] * load(plan + (_POLES + i), LANES)
    x = floats(WIDE)
    store(x, load(plan + _RESIDUAL, WIDE) + _widen(ringing))
    return convolve(plan + _H, x)


@step
def _encode_subframe(
    plan: Pointer,
    subframe: int,
    centre: int,
    u: Pointer,
    error: Pointer,
    energies: Pointer,
    gain_columns: Pointer,
    fields: Pointer,
    gain_errors: Pointer,
) -> int:
    """Choose the pulses and gains, move `u`, `error` and `energies` on, and return the lag."""
    store(u, load(plan + _RESIDUAL, WIDE))
    t = _target(plan, error)
    lag = search_lag(u, t, plan + _H, subframe, centre)

    # Stored well before they are read late, or the processor would stall on them.
    shaped_h, shaped_f = zeros(PADDED) + WIDE, zeros(PADDED) + WIDE
    add_echoes(plan + _HF, whole(lag), shaped_h)
    add_echoes(plan + _F, whole(lag), shaped_f)

    v = adaptive_vector(u, lag)
    y = convolve(plan + _H, u)
    y_energy = dot(y, y)
    pitch_gain = dot(t, y) / y_energy if y_energy > 0 else MAX_PITCH_GAIN
    pitch_gain = min(max(pitch_gain, 0.0), MAX_PITCH_GAIN)
    rest = t - pitch_gain * y

    search_pulses(rest, shaped_h, fields)
    z = place_pulses(shaped_h, fields)
    c = place_pulses(shaped_f, fields)
    pulse_gain = max(0.0, dot(rest, z) / dot(z, z))

    units = unit_energies(plan[_FILTER_GAIN], v, c)
    gain_errors[0], gain_errors[1] = prediction_errors(energies, units, pitch_gain, pulse_gain)
    fields[GAIN] = nearest_gain_row(gain_columns, gain_errors[0], gain_errors[1])
    decode_energies(energies, gain_columns, fields[GAIN])
    pitch_gain, pulse_gain = gains(energies, units)

    store(u, pitch_gain * v + pulse_gain * c)
    store(error, t - pitch_gain * y - pulse_gain * z)
    return lag


@step
def _quantise_lsp(q: Pointer, codebooks: tuple[np.ndarray, ...], fields: Pointer) -> None:
    rows = floats(BLOCK)
    for part in range(LSP_FIELDS):
        store(rows, nearest_rows(q + 3 * part, codebooks[part]))
        for frame in range(BLOCK):
            fields[frame * FIELDS + part] = rows[frame]


@kernel
def encode(
    pcm: np.ndarray,
    lsp_codebooks: tuple[np.ndarray, ...],
    gain_columns: np.ndarray,
    bits: np.ndarray,
    unquantised: np.ndarray,
    heard: np.ndarray,
) -> None:
    """Encode int16 `pcm` (frames * 240) to `bits` (frames, 137) and `unquantised` (frames, 18).

    Unless it is empty, `heard` gets what the decoder would make of these bits. The encoder has the
    decoder's excitation already, so that costs only the synthesis filter.
    """
    speech, synthesis = zeros(_SPEECH_ROOM) + _PAST, zeros(_SPEECH_ROOM) + _PAST
    excitation = zeros(_EXCITATION_ROOM) + HISTORY
    error = zeros(WIDE)
    energies = zeros(2)
    pitch_memory = zero_vectors(PITCH_MEMORY)
    latest, latest_quantised = floats(ORDER), floats(ORDER)
    for i in range(ORDER):
        latest[i] = latest_quantised[i] = INITIAL_LSP[i]

    lanes, plans, open_loop = vectors(_SPAN), floats(_PLANS), floats(BLOCK)
    track, quantised_track = vectors(_TRACK_ROOM), vectors(_TRACK_ROOM)
    block_fields = integers(_FIELD_ROOM)
    s = lanes + (_PAST - LOOKAHEAD)

    for first in range(0, len(bits), BLOCK):
        # In a short last block the spare lanes work on old samples, and are ignored.
        frames = min(BLOCK, len(bits) - first)
        before = pcm[first * FRAME - 1] if first else 0
        remove_dc(address(pcm) + first * FRAME, before, frames * FRAME, speech)
        to_lanes(speech - _PAST, FRAME, _SPAN, lanes)

        find_lsp(s, track, latest)
        store(open_loop, open_loop_pitch(s, track, pitch_memory))
        _quantise_lsp(track + ORDER, lsp_codebooks, block_fields)
        for frame in range(BLOCK):
            fields = block_fields + frame * FIELDS
            decode_lsp(fields, True, lsp_codebooks, quantised_track, frame, latest_quantised)
        _plan_subframes(s, quantised_track, plans)

        for frame in range(frames):
            wanted = address(unquantised) + (first + frame) * UNQUANTISED
            for i in range(ORDER):
                wanted[i] = as_floats(track + (ORDER + i))[frame]
            centre, first_lag = int(open_loop[frame]), 0
            for j in range(SUBFRAMES):
                fields = block_fields + (frame * FIELDS + LSP_FIELDS + j * SUBFRAME_FIELDS)
                plan, now = plans + (frame * SUBFRAMES + j) * _PLAN, frame * FRAME + j * SUBFRAME
                lag = _encode_subframe(
                    plan,
                    j,
                    centre,
                    excitation + now,
                    error,
                    energies,
                    address(gain_columns),
                    fields,
                    wanted + (ORDER + 2 * j),
                )
                if len(heard):
                    all_pole(plan + _A, excitation + now, synthesis + now)
                if j == 0:
                    centre, first_lag = whole(lag), lag
                fields[PITCH] = encode_lag(lag, j, first_lag)
            pack(block_fields + frame * FIELDS, address(bits) + (first + frame) * FRAME_BITS)

        if len(heard):
            write_pcm(synthesis, frames * FRAME, address(heard) + first * FRAME)
        store(synthesis - _PAST, load(synthesis + (BLOCK * FRAME - _PAST), _PAST))
        store(speech - _PAST, load(speech + (BLOCK * FRAME - _PAST), _PAST))
        for n in range(-HISTORY, 0):
            excitation[n] = excitation[BLOCK * FRAME + n]
