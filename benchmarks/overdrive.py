"""Intelligibility through NIST's FM radios, real and simulated. It needs abcmrt16 1.0.2 or later."""

import json

import numpy as np

import tetrasim
from benchmarks.harness import data_folder, row, table
from tetrasim.audio.levels import amplitude
from tetrasim.audio.resampling import resample
from tetrasim.audio.spectra import RATE, log_mel_distance
from tetrasim.calibration.paired import fit_pairs
from tetrasim.calibration.recordings import aligned_pair

_WORDS_RATE = 48000


def _score(y: np.ndarray, words: list[dict]) -> float:
    import abcmrt

    y = resample(y, RATE, _WORDS_RATE).astype(float)
    clips = [y[word["start"] : word["end"]] for word in words]
    return abcmrt.process(clips, [word["clip"] for word in words])[0]


def intelligibility() -> None:
    """Each talker is predicted by a fit to the other two."""
    folder = data_folder() / "radio" / "fm-radio-pairs"
    takes, lists = (
        [json.loads(line) for line in (folder / name).read_text().splitlines()]
        for name in ("pairs.jsonl", "words.jsonl")
    )
    for take in takes:
        sent, received = (
            tetrasim.read_audio(folder / take[k], RATE)[0] for k in ("clean", "received")
        )
        take["sent"] = sent * np.float32(amplitude(take["playback_level_db"]))
        take["pair"] = aligned_pair(take["sent"], received)
        take["real"] = received[round(take["delay_ms"] * RATE / 1000) :][: len(sent)]
    results: dict[float, list] = {}
    for listed in lists:
        fit = fit_pairs([t["pair"] for t in takes if t["talker"] != listed["talker"]], "none")
        for take in (t for t in takes if t["talker"] == listed["talker"]):
            versions = take["real"], fit.through(take["sent"])
            scores = [_score(y, listed["words"]) for y in versions]
            results.setdefault(take["playback_level_db"], []).append(
                [*scores, log_mel_distance(*versions)]
            )
    table("volume, dB", "real", "simulated", "log-mel distance, dB")
    for volume, rows in results.items():
        row(f"{volume:.0f}", *np.mean(rows, axis=0).round(2).tolist())
