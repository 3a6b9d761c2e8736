"""A stored reference for the output of every stage, codec and link, under its `algorithm`.

After raising an `algorithm`, run ``python -m tests.references``. It adds the references that are
missing and never changes one, so other output needs a new version.
"""

import hashlib
import json
from pathlib import Path
from typing import get_args

import numpy as np
import soundfile

from tests.helpers import DEMO
from tetrasim import Channel, open_codec
from tetrasim.audio.noises import GENERATORS
from tetrasim.codecs import CODECS
from tetrasim.link.links import Link
from tetrasim.link.loss_models import MODELS
from tetrasim.settings.names import load_object
from tetrasim.stages import STAGES

FILE = Path(__file__).with_name("stored") / "outputs.json"
LINKS = {link.__struct_config__.tag: link for link in get_args(Link)}
TRACE = str(FILE.with_name("trace.txt"))
POINTS = [[100, -20], [300, 0], [2500, 6], [4000, -10]]
FADING = {"type": "fading", "es_n0_db": 14, "interference_db": 20, "stolen": 0.1}
BURSTS = {"rate": 0.2, "burst": 3}
# No resampler comes between the file and the stage, so a codec gets the same integers everywhere.
SPEECH = soundfile.read(DEMO, dtype="int16")[0][::2]

CASES = {
    "resample": {"type": "resample", "rate": 11025},
    "level": {"type": "level", "target_db": -30},
    **{f"noise {kind}": {"type": "noise", "kind": kind, "snr_db": 0} for kind in GENERATORS},
    "noise recording": {"type": "noise", "file": str(DEMO), "level_db": -20, "points": POINTS},
    "noise babble": {"type": "noise", "kind": "babble", "file": str(DEMO), "snr_db": 0},
    "noise in a band": {"type": "noise", "kind": "wind", "snr_db": 9, "band_hz": [300, 3400]},
    "eq": {"type": "eq", "points": POINTS},
    "eq minimum": {"type": "eq", "points": POINTS, "phase": "minimum"},
    "harmonics": {"type": "harmonics", "thd_percent": 50},
    "harmonics printed": {"type": "harmonics", "thd_percent": 900, "method": "printed"},
    "compressor": {"type": "compressor", "threshold_db": -35},
    "compressor band": {
        "type": "compressor",
        "threshold_db": -50,
        "above_hz": 900,
        "lookahead_ms": 3,
    },
    "saturation": {"type": "saturation", "ceiling_db": -20, "bias": 0.2, "hardness": 0.5},
    "suppressor": {"type": "suppressor", "hindsight": 0.3, "learn_ms": 200, "settle_ms": 400},
    "suppressor with the network": {"type": "suppressor", "network": 0.7, "release_ms": 30},
    "agc": {"type": "agc", "target_db": -18, "peak": 0.3, "hold_ms": 200, "smoothing_ms": 100},
    "fitted-gain": {"type": "fitted-gain", "weights": str(FILE.with_name("gain-1.npz"))},
    "room": {"type": "room", "rt60_s": 0.3},
    "push-to-talk": {"type": "push-to-talk", "start_ms": 900, "end_ms": 900},
    "sound": {
        "type": "sound",
        "hz": [800, 0, 1200],
        "duration_ms": 70,
        "at": "end",
        "offset_ms": 9,
    },
    "sound squelch": {"type": "sound", "kind": "squelch", "at": "random", "level_db": -20},
    "sound recording": {"type": "sound", "file": str(DEMO), "offset_ms": 500},
    "sox": {"type": "sox", "effects": ["highpass 300", "overdrive 10"]},
    "loss concealed": {"type": "loss", "rate": 0.2, "conceal": True},
    "loss trace": {"type": "loss", "trace": TRACE},
    "tetra with fading": {"type": "codec", "name": "tetra", "link": FADING},
}
for model in MODELS.keys() - {"independent"}:
    CASES[f"loss {model}"] = {"type": "loss", "model": model, **BURSTS}
# ETSI's programs are not ours, and are refused unless they give the standard's own output.
for codec in CODECS.keys() - {"tetra-etsi"}:
    CASES[codec] = {"type": "codec", "name": codec}
for codec in ("tetra", "amr475", "gsm", "opus", "g729", "amr-wb"):
    CASES[f"{codec} with loss"] = CASES[codec] | {"link": {"type": "loss", **BURSTS}}
for codec in ("tetra", "amr475"):
    CASES[f"{codec} with bit errors"] = CASES[codec] | {
        "link": {"type": "bit-errors", "rate": 0.01}
    }


def versioned(name):
    """A case's name with the versions of all that makes its output."""
    table = CASES[name]
    makers = [load_object(STAGES[table["type"]])]
    library = ""
    if table["type"] == "codec":
        makers.append(type(codec := open_codec(table["name"])))
        makers += [LINKS[table["link"]["type"]]] if "link" in table else []
        # Their builds may differ in more than the last bit.
        library = codec.fingerprint()[:16] if table["name"] in ("opus", "codec2", "mp3") else ""
    return f"{name} {'.'.join(str(maker.algorithm) for maker in makers)}", library


def sketch(name):
    """The output's projections on fixed random signs. Unlike a hash, they bear a change of a last bit."""
    y = Channel([CASES[name]])(SPEECH, 8000, key="reference").astype(float)
    bits = np.frombuffer(hashlib.shake_128(b"signs").digest(len(y)), np.uint8)
    signs = 2.0 * np.unpackbits(bits).reshape(8, -1) - 1
    return [round(value, 5) for value in (np.linalg.norm(y), *(signs @ y))]


def main():
    stored = json.loads(FILE.read_text()) if FILE.exists() else {}
    for name in CASES:
        key, library = versioned(name)
        stored.setdefault(key, {"library": library, "sketch": sketch(name)})
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(stored.items()))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
