"""A small recurrent network that tells speech from noise in each band, as current handsets do.

recipes/train_presence.py trains it. It looks both ways in time, and the overall level is nothing to it.
"""

import functools
from pathlib import Path

import numpy as np

from tetrasim.audio.bands import BANDS, FRAME_MS, LEAST_POWER, Frames, power_db
from tetrasim.numerics.networks import dense, gated_recurrence
from tetrasim.numerics.running import running_mean, running_minimum, share_of
from tetrasim.storage.archives import open_archive

WEIGHTS = Path(__file__).parents[1] / "data" / "presence.npz"
KIND, FORMAT_VERSION = "speech presence network", 1
BINS = 128  # of about 31 Hz, in which the harmonics of a voice show
INPUTS = BINS + 2 * BANDS
SHARE_POWER = 4  # the output is the root of this order of the speech's share, as a logit
_MEAN_SHARE, _SMOOTH_SHARE = share_of(FRAME_MS, 1000), share_of(FRAME_MS, 40)
_FLOOR_FRAMES = 45
_UNIT_DB = 12
_MOST_DB = 60


def network_inputs(frames: Frames) -> np.ndarray:
    """Each bin against its mean, and each band against the others and against its own floor."""
    bins = np.full((len(frames.power), BINS), LEAST_POWER)
    bins[:, : frames.bin_power.shape[1]] = frames.bin_power[:, :BINS]
    bins, bands = power_db(bins), power_db(frames.power[:, :BANDS])
    past, future = running_mean(bins, _MEAN_SHARE), running_mean(bins[::-1], _MEAN_SHARE)[::-1]
    floor = running_minimum(running_mean(bands, _SMOOTH_SHARE), _FLOOR_FRAMES, _FLOOR_FRAMES)
    shape = bands - bands.mean(axis=1, keepdims=True)
    inputs = np.hstack([bins - 0.5 * (past + future), 0.5 * shape, bands - floor])
    return inputs.clip(-_MOST_DB, _MOST_DB) / np.float32(_UNIT_DB)


@functools.cache
def _layers() -> dict[str, np.ndarray]:
    with open_archive(WEIGHTS, KIND, FORMAT_VERSION) as (_, arrays):
        return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def speech_share(frames: Frames) -> np.ndarray:
    """How much of the power in each band up to 4 kHz is speech, from 0 to 1."""
    layers = _layers()
    heard = dense(network_inputs(frames), layers["first"], rectified=True)
    past = gated_recurrence(heard, layers["forward_input"], layers["forward_state"])
    future = gated_recurrence(
        heard, layers["backward_input"], layers["backward_state"], backward=True
    )
    mixed = dense(np.hstack([heard, past, future]), layers["mix"], rectified=True)
    return (0.5 + 0.5 * np.tanh(0.5 * dense(mixed, layers["last"]))) ** SHARE_POWER
