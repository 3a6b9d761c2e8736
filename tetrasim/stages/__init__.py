"""Stages: audio in, audio out. A new one is a module and a line in `STAGES`."""

from tetrasim.settings.names import find_class
from tetrasim.stages.base import Stage

ENTRY_POINTS = "tetrasim.stages"
STAGES = {
    "resample": "stages.resample:Resample",
    "level": "stages.level:LevelStage",
    "noise": "stages.noise:Noise",
    "eq": "stages.eq:Eq",
    "harmonics": "stages.harmonics:Harmonics",
    "compressor": "stages.compressor:Compressor",
    "suppressor": "stages.suppressor:Suppressor",
    "agc": "stages.agc:Agc",
    "fitted-gain": "stages.fitted_gain:FittedGain",
    "saturation": "stages.saturation:Saturation",
    "room": "stages.room:Room",
    "push-to-talk": "stages.push_to_talk:PushToTalk",
    "sound": "stages.sound:Sound",
    "codec": "stages.codec:CodecStage",
    "loss": "stages.loss:Loss",
    "sox": "stages.sox:Sox",
}


def find_stage(name: str) -> tuple[str, type[Stage]]:
    """A type's registered name and its class, which may be another package's."""
    return find_class(name, STAGES, ENTRY_POINTS, Stage, "type")
