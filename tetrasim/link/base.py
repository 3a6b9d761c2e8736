"""What all links share."""

from typing import Any, NamedTuple, Protocol

import numpy as np


class Carried(Protocol):
    """What a link needs of a codec."""

    name: str
    frame_bits: int

    def flip(self, frames: np.ndarray, errors: np.ndarray) -> np.ndarray: ...


class Delivery(NamedTuple):
    """What reaches the decoder, and what else there is to report."""

    frames: np.ndarray
    lost: np.ndarray
    events: dict[str, Any]
