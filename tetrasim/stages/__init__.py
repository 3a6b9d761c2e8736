"""Stages: audio in, audio out. A new one is a module and a line in `STAGES`."""

STAGES = {
    "resample": "stages.resample:Resample",
    "codec": "stages.codec:CodecStage",
    "sox": "stages.sox:Sox",
}
