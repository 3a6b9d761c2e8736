"""The encoder's searches against ETSI's, each started from the state that ETSI's encoder had."""

import numpy as np
from numba import njit
from scipy import signal

from tests.helpers import pcm_of
from tests.test_tetra_codec import SPEECH, fields, stream
from tetrasim.codecs.tetra import subframes
from tetrasim.codecs.tetra.codebooks import load_codebooks
from tetrasim.codecs.tetra.constants import (
    BLOCK,
    FRAME,
    GAIN,
    HISTORY,
    LOOKAHEAD,
    ORDER,
    PADDED,
    PITCH,
    SUBFRAME,
    WIDE,
)
from tetrasim.codecs.tetra.filters import PENDING, begin_synthesis, synthesise
from tetrasim.codecs.tetra.gains import decode_energies, gains, unit_energies
from tetrasim.codecs.tetra.lsp import INITIAL_LSP, decode_lsp
from tetrasim.codecs.tetra.pitch import adaptive_vector, decode_lag, whole
from tetrasim.codecs.tetra.pulses import add_echoes, place_pulses
from tetrasim.numerics.vectors import address, fill, floats, load, store, zero_vectors, zeros

SPAN, TRACK, PLANS = ORDER + FRAME, 2 * ORDER, 64 * subframes.PLAN


@njit
def follow(s, theirs, lsp, gain_columns, excitation, errors, ours):
    """Search each subframe, and then move the state on by their fields instead of ours."""
    lanes, track, plans = zero_vectors(SPAN), zero_vectors(TRACK), floats(PLANS)
    energies, shaped, spare, latest = (
        zeros(2),
        zeros(PADDED) + WIDE,
        zeros(PADDED),
        INITIAL_LSP.copy(),
    )
    pending = floats(PENDING)
    for frame in range(len(theirs)):
        for n in range(SPAN):
            lanes[n] = fill(s[frame * FRAME + n], BLOCK)
        decode_lsp(address(theirs[frame]), True, lsp, track, 0, address(latest))
        subframes.plan_subframes(lanes + ORDER, track, plans)
        first_lag = decode_lag(theirs[frame, 3], 0, 0)
        for j in range(4):
            plan, now = plans + j * subframes.PLAN, HISTORY + frame * FRAME + j * SUBFRAME
            u, error = address(excitation) + now, address(errors) + now
            chosen, wanted = (
                address(ours[frame]) + (3 + 5 * j),
                address(theirs[frame]) + (3 + 5 * j),
            )
            own_error, own_energies = floats(WIDE), floats(2)
            store(own_error, load(error - SUBFRAME, WIDE))
            store(own_energies, load(energies, 2))
            state, columns = (u, own_error, own_energies), address(gain_columns)
            found = subframes.encode_subframe(
                plan, j, whole(first_lag), *state, columns, chosen, spare, spare, False
            )
            lag = decode_lag(wanted[PITCH], j, first_lag)
            chosen[PITCH] = wanted[PITCH] + found - lag

            decode_energies(energies, columns, wanted[GAIN])
            add_echoes(plan + subframes._F, whole(lag), shaped)
            v, c = adaptive_vector(u, lag), place_pulses(shaped, wanted)
            pitch, pulse = gains(energies, unit_energies(plan[subframes._FILTER_GAIN], v, c))
            store(u, pitch * v + pulse * c)
            store(spare, load(plan + subframes._RESIDUAL, WIDE) - load(u, WIDE))
            begin_synthesis(plan + subframes._POLES, spare, error, pending)
            synthesise(plan + subframes._POLES, spare, error, SUBFRAME, pending)


def test_from_the_same_state_we_choose_as_the_reference_does(data, etsi_tables):
    books, same = load_codebooks(etsi_tables), []
    for name in SPEECH:
        path = data / "tetra-reference" / "vectors" / name
        theirs = fields(stream(f"{path}.bits")[0]).astype(np.int32)
        s = signal.lfilter([0.5, -0.5], [1, -32735 / 32768], pcm_of(f"{path}.in.wav"))
        s = np.pad(s, (ORDER + LOOKAHEAD, 0)).astype(np.float32)
        signals, ours = np.zeros((2, HISTORY + len(s) + WIDE), np.float32), np.zeros_like(theirs)
        follow(s, theirs, books.lsp, books.gain_columns, *signals, ours)
        same.append((ours == theirs)[:, 3:].reshape(-1, 5))
    lag, *pulse_fields, gain = np.concatenate(same).T
    pulses = np.all(pulse_fields, axis=0)
    # The reference rounds to 16 bits, which decides many choices in the pauses.
    assert lag.mean() > 0.8
    assert pulses[lag].mean() > 0.86
    assert gain[lag & pulses].mean() > 0.94
