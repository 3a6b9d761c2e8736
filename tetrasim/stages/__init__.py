"""Stages: audio in, audio out. A new one is a module and a line in `STAGES`."""

STAGES = {
    "resample": "stages.resample:Resample",
    "level": "stages.level:LevelStage",
    "noise": "stages.noise:Noise",
    "eq": "stages.eq:Eq",
    "harmonics": "stages.harmonics:Harmonics",
    "compressor": "stages.compressor:Compressor",
    "saturation": "stages.saturation:Saturation",
    "room": "stages.room:Room",
    "push-to-talk": "stages.push_to_talk:PushToTalk",
    "codec": "stages.codec:CodecStage",
    "loss": "stages.loss:Loss",
    "sox": "stages.sox:Sox",
}
