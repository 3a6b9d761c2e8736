"""The TETRA speech encoder (EN 300 395-2): analysis by synthesis, 137 bits for 240 samples."""

import numpy as np

from tetrasim.codecs.tetra.analysis import PITCH_MEMORY, find_lsp, open_loop_pitch, remove_dc
from tetrasim.codecs.tetra.bitstream import pack
from tetrasim.codecs.tetra.constants import (
    BLOCK,
    FIELDS,
    FRAME,
    FRAME_BITS,
    HISTORY,
    LOOKAHEAD,
    LSP_FIELDS,
    ORDER,
    PITCH,
    SUBFRAME,
    SUBFRAME_FIELDS,
    SUBFRAMES,
    WIDE,
)
from tetrasim.codecs.tetra.filters import PENDING, to_lanes, write_pcm
from tetrasim.codecs.tetra.lsp import INITIAL_LSP, decode_lsp, nearest_rows
from tetrasim.codecs.tetra.pitch import encode_lag, whole
from tetrasim.codecs.tetra.subframes import (
    PLAN,
    SYNTHESIS_PARTS,
    catch_up,
    encode_subframe,
    plan_subframes,
)
from tetrasim.numerics.jit import kernel, step
from tetrasim.numerics.vectors import (
    Pointer,
    address,
    as_floats,
    floats,
    integers,
    load,
    store,
    vectors,
    zero_vectors,
    zeros,
)

# What a frame would send if it had no codebooks: ten LSPs, then two gain errors a subframe.
UNQUANTISED = ORDER + 2 * SUBFRAMES

_PLAN_ROOM = SUBFRAMES * BLOCK * PLAN
_PAST = 64  # samples kept before a block's input: the look-ahead and the filters' memory
_SPAN = _PAST + FRAME
_SPEECH_ROOM = _PAST + BLOCK * FRAME
_EXCITATION_ROOM = HISTORY + BLOCK * FRAME + WIDE
_TRACK_ROOM = 2 * ORDER
_FIELD_ROOM = BLOCK * FIELDS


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

    If `heard` is not empty it is filled in place of `bits`, with what the decoder would make of them.
    The encoder has the decoder's excitation already, so that costs only the synthesis filter.
    """
    speech, synthesis = zeros(_SPEECH_ROOM) + _PAST, zeros(_SPEECH_ROOM) + _PAST
    excitation = zeros(_EXCITATION_ROOM) + HISTORY
    error, pending = zeros(WIDE), floats(PENDING)
    energies = zeros(2)
    pitch_memory = zero_vectors(PITCH_MEMORY)
    latest, latest_quantised = floats(ORDER), floats(ORDER)
    for i in range(ORDER):
        latest[i] = latest_quantised[i] = INITIAL_LSP[i]

    lanes, plans, open_loop = vectors(_SPAN), floats(_PLAN_ROOM), floats(BLOCK)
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
        plan_subframes(s, quantised_track, plans)

        for frame in range(frames):
            wanted = address(unquantised) + (first + frame) * UNQUANTISED
            for i in range(ORDER):
                wanted[i] = as_floats(track + (ORDER + i))[frame]
            centre, first_lag = int(open_loop[frame]), 0
            for j in range(SUBFRAMES):
                fields = block_fields + (frame * FIELDS + LSP_FIELDS + j * SUBFRAME_FIELDS)
                plan, now = plans + (frame * SUBFRAMES + j) * PLAN, frame * FRAME + j * SUBFRAME
                lag = encode_subframe(
                    plan,
                    j,
                    centre,
                    excitation + now,
                    error,
                    energies,
                    address(gain_columns),
                    fields,
                    wanted + (ORDER + 2 * j),
                    synthesis + now,
                    len(heard) > 0 and now > 0,
                )
                if j == 0:
                    centre, first_lag = whole(lag), lag
                fields[PITCH] = encode_lag(lag, j, first_lag)
            if not len(heard):
                pack(block_fields + frame * FIELDS, address(bits) + (first + frame) * FRAME_BITS)

        if len(heard):
            after, end = plans + frames * SUBFRAMES * PLAN, frames * FRAME
            for part in range(SYNTHESIS_PARTS):
                catch_up(after, excitation + end, synthesis + end, part, pending)
            write_pcm(synthesis, end, address(heard) + first * FRAME)
        store(synthesis - _PAST, load(synthesis + (BLOCK * FRAME - _PAST), _PAST))
        store(speech - _PAST, load(speech + (BLOCK * FRAME - _PAST), _PAST))
        for n in range(-HISTORY, 0):
            excitation[n] = excitation[BLOCK * FRAME + n]
