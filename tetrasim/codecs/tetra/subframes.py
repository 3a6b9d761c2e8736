"""The encoder's closed loop: the lag, the pulses and the gains of one subframe after another.

A *plan* holds all that a subframe's search needs and that earlier decisions cannot change. Plans
are made for a block of frames at once, one in each lane.
"""

from tetrasim.codecs.tetra.constants import (
    GAIN,
    ORDER,
    PADDED,
    SUBFRAME,
    SUBFRAMES,
    WIDE,
)
from tetrasim.codecs.tetra.filters import (
    PENDING,
    all_zero,
    begin_synthesis,
    convolve,
    dot,
    expand,
    impulse_response,
    powers,
    respond,
    synthesise,
    to_rows,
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
from tetrasim.codecs.tetra.lsp import interpolate
from tetrasim.codecs.tetra.pitch import adaptive_vector, search_lag, whole
from tetrasim.codecs.tetra.pulse_search import search_pulses
from tetrasim.codecs.tetra.pulses import add_echoes, place_pulses, shaping_response
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import (
    LANES,
    Pointer,
    Vector,
    fill,
    floats,
    load,
    rearrange,
    store,
    zero_vectors,
    zeros,
)

_ERROR_WEIGHTING = powers(0.85)

_RESIDUAL = 0
_POLES = WIDE  # coefficients of A(z/0.85), then zeros
_H = _POLES + 2 * LANES  # impulse response of H(z) = 1/A(z/0.85)
_F = _H + WIDE  # shaping response
_HF = _F + WIDE  # their convolution
_A = _HF + WIDE  # coefficients of A(z)
_FILTER_GAIN = _A + LANES - 1
PLAN = _FILTER_GAIN + 1

SYNTHESIS_PARTS = 4
_PART = SUBFRAME // SYNTHESIS_PARTS

_widen = rearrange(n if n < LANES else -1 for n in range(WIDE))


@step
def plan_subframes(s: Pointer, track: Pointer, plans: Pointer) -> None:
    """Write a plan for each subframe of a block, in the order of time."""
    plan = zero_vectors(PLAN)
    a = plan + _A
    for j in range(SUBFRAMES):
        interpolate(track, j, a)
        all_zero(a, s + j * SUBFRAME, plan + _RESIDUAL)
        expand(a, _ERROR_WEIGHTING, plan + _POLES)
        impulse_response(plan + _POLES, plan + _H)
        shaping_response(a, plan + _F)
        respond(plan + _POLES, plan + _F, plan + _HF)
        plan[_FILTER_GAIN] = synthesis_gain(a)
        to_rows(plan, PLAN, plans + j * PLAN, SUBFRAMES * PLAN)


@inline
def _target(plan: Pointer, error: Pointer) -> Vector:
    """The residual through H(z), whose memory is the end of the last subframe's weighted error."""
    ringing = fill(0, LANES)  # the input that has the same effect as that memory
    for i in range(1, ORDER + 1):
        ringing -= error[SUBFRAME - i] * load(plan + (_POLES + i), LANES)
    x = floats(WIDE)
    store(x, load(plan + _RESIDUAL, WIDE) + _widen(ringing))
    return convolve(plan + _H, x)


@inline
def catch_up(plan: Pointer, u: Pointer, synthesis: Pointer, part: int, pending: Pointer) -> None:
    """Run the decoder's synthesis filter over a quarter of the subframe before this one."""
    a, start = plan + (_A - PLAN), part * _PART - SUBFRAME
    if part == 0:
        begin_synthesis(a, u + start, synthesis + start, pending)
    synthesise(a, u + start, synthesis + start, _PART, pending)


@step
def encode_subframe(
    plan: Pointer,
    subframe: int,
    centre: int,
    u: Pointer,
    error: Pointer,
    energies: Pointer,
    gain_columns: Pointer,
    fields: Pointer,
    gain_errors: Pointer,
    synthesis: Pointer,
    is_behind: bool,
) -> int:
    """Choose the pulses and gains, move `u`, `error` and `energies` on, and return the lag.

    If the `synthesis` is behind, it catches up in parts, wherever the search waits for a result.
    """
    pending = floats(PENDING)
    store(u, load(plan + _RESIDUAL, WIDE))
    t = _target(plan, error)
    lag = search_lag(u, t, plan + _H, subframe, centre)
    if is_behind:
        catch_up(plan, u, synthesis, 0, pending)

    # Stored well before they are read at odd places, or the processor would stall on them.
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
    if is_behind:
        catch_up(plan, u, synthesis, 1, pending)

    gain_errors[0], gain_errors[1] = prediction_errors(energies, units, pitch_gain, pulse_gain)
    fields[GAIN] = nearest_gain_row(gain_columns, gain_errors[0], gain_errors[1])
    decode_energies(energies, gain_columns, fields[GAIN])
    if is_behind:
        catch_up(plan, u, synthesis, 2, pending)
    pitch_gain, pulse_gain = gains(energies, units)
    if is_behind:
        catch_up(plan, u, synthesis, 3, pending)

    store(u, pitch_gain * v + pulse_gain * c)
    store(error, t - pitch_gain * y - pulse_gain * z)
    return lag
