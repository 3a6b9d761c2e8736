"""What our TETRA codec and the reference programs have in common."""

import numpy as np

from tetrasim.codecs.base import Codec
from tetrasim.codecs.tetra.constants import FRAME, FRAME_BITS, LOOKAHEAD
from tetrasim.link.tetra.fading import TetraTraffic


class TetraFrames(Codec, TetraTraffic):
    """A frame is a row of 137 bits, one to a byte, in the standard's order."""

    frame_samples = FRAME
    frame_bytes = frame_bits = FRAME_BITS
    delay = LOOKAHEAD

    def flip(self, frames: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return frames ^ errors
