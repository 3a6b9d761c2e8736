"""The order of the parts in the chain that is fitted."""

import numpy as np

from tetrasim.calibration import parts
from tetrasim.calibration.parts import LEAST_GAIN_DB, Parameter, Part, Table
from tetrasim.calibration.source import SourceAudio

# The labels that the fit's plan refers to. A channel file has them too.
ROOM, HISS, SUPPRESSOR, MICROPHONE, AGC = "room", "hiss", "suppressor", "microphone", "agc"
LEVEL_CONTROL, AMPLIFIER, TRANSMITTER = "level-control", "amplifier", "transmitter"
EARLY_DETAIL, LATE_DETAIL = "microphone-detail", "receiver-detail"
LEARNED, TIMING, CODEC = "fitted-gain", "timing", "codec"
RECEIVER_INPUT, OUTPUT, NOISE = "receiver-input", "receiver", "noise"
TREBLE_CONTROL, RECEIVER_CONTROL = "treble-control", "receiver-control"
PREAMPLIFIER, RECEIVER_AMPLIFIER = "preamplifier", "receiver-amplifier"
# These join the fit once the others have found their places.
LAST_ADDED = (ROOM, HISS, TREBLE_CONTROL, TRANSMITTER, RECEIVER_CONTROL, RECEIVER_AMPLIFIER)
LINEAR = (OUTPUT, NOISE)  # a change in these is quick to work out

MOST_OUTPUT_DB = 59
_COARSE_HZ = (60, 130, 200, 300, 430, 620, 900, 1300, 1800, 2400, 3000, 3400, 3700, 4000)
_FINE_HZ = (
    40, 80, 120, 160, 200, 250, 300, 360, 430, 520, 620, 730, 850, 1000, 1150, 1300, 1500, 1700,
    1900, 2150, 2400, 2650, 2850, 3050, 3200, 3350, 3500, 3650, 3800, 4000,
)  # fmt: skip


def make_parts(source: SourceAudio, codec: Table | None, noise: np.ndarray) -> list[Part]:
    """From the talker to the recorder."""
    gentle = Parameter(0, 1, LEAST_GAIN_DB, 40, spread=15, bend=3)
    free = Parameter(0, 1, LEAST_GAIN_DB, MOST_OUTPUT_DB, spread=60, bend=6)
    chain = [
        parts.Room(ROOM, source),
        parts.Hiss(HISS, source),
        parts.Suppression(SUPPRESSOR, source),
        parts.Detail(EARLY_DETAIL, source),
        parts.Filter(MICROPHONE, source, _COARSE_HZ, gentle._replace(bend=5)),
        parts.Amplifier(PREAMPLIFIER, source, headroom_db=0),
        parts.GainControl(AGC, source),
        parts.Compression(LEVEL_CONTROL, source, bend=2, attack_ms=6, release_ms=90),
        parts.Compression(
            TREBLE_CONTROL, source, bend=1, attack_ms=4, release_ms=64, above_hz=1200
        ),
        parts.Amplifier(AMPLIFIER, source, headroom_db=0),
        # Without a codec between them, this filter and the last could not be told apart.
        parts.Filter(TRANSMITTER, source, _COARSE_HZ, gentle) if codec else None,
        parts.LearnedGain(LEARNED, source),
        parts.Timing(TIMING, source),
        parts.Coding(CODEC, source, codec) if codec else None,
        parts.Filter(RECEIVER_INPUT, source, _COARSE_HZ, gentle),
        parts.Compression(RECEIVER_CONTROL, source, bend=1, attack_ms=16, release_ms=256),
        parts.Amplifier(RECEIVER_AMPLIFIER, source, headroom_db=8),
        parts.Detail(LATE_DETAIL, source),
        parts.Filter(OUTPUT, source, _FINE_HZ, free),
        parts.RecordedNoise(NOISE, source, _FINE_HZ, noise) if len(noise) else None,
    ]
    return [part for part in chain if part]
