"""Cepstral front ends, and compensating their features for a channel."""

import numpy as np

from tetrasim.audio.resampling import gather
from tetrasim.audio.samples import FULL_SCALE, ArrayBlocks
from tetrasim.settings.names import choose, load_object

# Each front end's function, and the sample rates that it is defined for, if not for all.
FRONTENDS: dict[str, tuple[str, tuple[int, ...]]] = {
    "htk": ("frontend.htk:htk", ()),
    "es201108": ("frontend.es201108:es201108", (8000, 11000, 16000)),
    "afe": ("frontend.afe:afe", (8000,)),
}


def frontend_rate(frontend: str, rate: int) -> int:
    """The rate at which a front end takes audio of `rate`: the highest of its own not above it."""
    own = FRONTENDS[choose(frontend, FRONTENDS, "front end")][1]
    return max((r for r in own if r <= rate), default=own[0]) if own else rate


def extract_features(audio: np.ndarray, rate: int, frontend: str = "htk") -> np.ndarray:
    """Float32 features, one row every 10 ms, of audio in ±1. Under 25 ms there are no rows.

    Args:
        audio: Floats in ±1, or int16.
        rate: Its sample rate.
        frontend: ``htk`` gives 39 values with the utterance's mean removed. ``es201108`` and
            ``afe`` give the standards' 14: c1 to c12, c0 and the log energy.

    >>> extract_features(np.zeros(16000), 16000).shape
    (98, 39)
    """
    name, blocks = choose(frontend, FRONTENDS, "front end"), ArrayBlocks(audio, rate)
    own_rate = frontend_rate(name, blocks.rate)
    x, _ = gather(blocks, own_rate)
    x *= FULL_SCALE
    return load_object(FRONTENDS[name][0])(x, own_rate)
