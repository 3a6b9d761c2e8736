"""What our TETRA codec and the reference programs have in common."""

import numpy as np

from tetrasim.codecs.base import Codec
from tetrasim.codecs.tetra.constants import FRAME, FRAME_BITS, LOOKAHEAD


class TetraFrames(Codec):
    """A frame is a row of 137 bits, one to a byte, in the standard's order."""

    frame_samples = FRAME
    frame_bytes = frame_bits = FRAME_BITS
    delay = LOOKAHEAD

    def flip(self, frames: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return frames ^ errors

    def protect(self, frames: np.ndarray, stolen: np.ndarray) -> np.ndarray:
        """Channel coding, as `traffic_channel.protect` does it."""
        from tetrasim.link.traffic_channel import protect

        return protect(frames, stolen)

    def recover(self, soft: np.ndarray, stolen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Channel decoding, as `traffic_channel.recover` does it."""
        from tetrasim.link.traffic_channel import recover

        return recover(soft, stolen)
