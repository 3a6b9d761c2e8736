"""Sizes shared by the parts of the codec. All but the last group are EN 300 395-2's."""

from tetrasim.numerics.vectors import REGISTER

RATE = 8000
FRAME = 240
SUBFRAME = 60
SUBFRAMES = 4
FRAME_BITS = 137
ORDER = 10  # of the short-term predictor
LOOKAHEAD = 40  # also the delay from input to output
HISTORY = 160  # samples of past excitation that the longest lag reaches

# The 23 fields of a frame: three LSP indices, then five for each subframe.
LSP_FIELDS = 3
SUBFRAME_FIELDS = 5
FIELDS = LSP_FIELDS + SUBFRAMES * SUBFRAME_FIELDS
PITCH, PULSES, SIGN, SHIFT, GAIN = range(SUBFRAME_FIELDS)

# Work that does not depend on earlier decisions is done for a block of frames at once, each in
# one lane of a vector. The rest goes subframe by subframe, each held as one wide vector.
BLOCK = REGISTER
WIDE = 64
PADDED = 2 * WIDE  # a wide vector behind as many zeros, so that it can be read late
