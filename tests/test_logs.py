"""Calibration takes the speech out of a recorder's logs, and leaves the rest."""

import numpy as np
import pytest

from tests.helpers import speech_at
from tetrasim.calibration.activity import frame_levels
from tetrasim.calibration.logs import speech_pieces


@pytest.mark.parametrize("line_noise", [0, 1e-4])
@pytest.mark.parametrize("count", [6, 130])
def test_gaps_beeps_and_squelch_tails_are_not_taken_for_the_radio(line_noise, count):
    rng, speech = np.random.default_rng(0), speech_at(8000)[:24000]
    beep = 0.3 * np.sin(2 * np.pi * 1000 * np.arange(1200) / 8000)
    parts = []
    for _ in range(count):
        keyed = np.pad(speech / abs(speech).max() / 5, 3200) + rng.normal(0, 1e-3, 30400)
        keyed[:1200] += beep
        keyed[-500:] += rng.normal(0, 0.15, 500)
        parts += [keyed, np.zeros(rng.integers(4000, 30000))]
    log = np.concatenate(parts)
    log = (log + rng.normal(0, line_noise, len(log))).astype(np.float32)

    kept = np.concatenate(speech_pieces([log], 900, "the log"))
    radio_db = np.median(frame_levels(rng.normal(0, 1e-3, 8000).astype(np.float32)))
    assert len(kept) > 0.8 * min(count, 50) * len(speech)
    assert abs(kept).max() < 0.21
    assert frame_levels(kept)[5:-5].min() > radio_db - 3
