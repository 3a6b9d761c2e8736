"""Every numeric field of every stage, codec and link can be drawn."""

import functools
import operator
import shutil
from copy import deepcopy
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect

from tests.helpers import DEMO, stage
from tetrasim import Channel, TetrasimError
from tetrasim.codecs import CODECS
from tetrasim.link.links import Link
from tetrasim.settings.names import load_object
from tetrasim.stages import STAGES
from tetrasim.stages.agc import Agc
from tetrasim.stages.codec import CodecStage
from tetrasim.stages.suppressor import Suppressor

X = np.full(480, 0.1, np.float32)
TRACE = str(Path(__file__).with_name("stored") / "trace.txt")


class Span(tuple):
    """A range within which a field is valid. Whole fields have ints."""


def span(low, high):
    return Span((low, high))


POINTS = [[span(100.0, 200.0), span(-9.0, 0.0)], [1000, 0]]
CHANCES = {"stay_good": span(0.0, 1.0), "stay_bad": span(0.0, 0.9)}
PATTERNS = [
    {"rate": span(0.0, 0.1), "burst": span(2.0, 4.0)},
    {"probabilities": CHANCES},
    {"trace": TRACE, "start": span(0, 90)},
]
LINKS = [
    *({"type": "loss", "frames_per_packet": span(1, 9), **pattern} for pattern in PATTERNS),
    *({"type": "bit-errors", **pattern} for pattern in PATTERNS),
    {
        "type": "fading",
        "model": "TU",
        "speed_kmh": span(5.0, 90.0),
        "es_n0_db": span(10.0, 20.0),
        "interference_db": span(10.0, 20.0),
        "carrier_mhz": span(380.0, 430.0),
        "stolen": span(0.0, 1.0),
    },
]
TABLES = [
    {"type": "resample", "rate": span(8000, 16000), "probability": 1},
    {"type": "level", "gain_db": span(-6.0, 6.0), "rate": span(8000, 16000)},
    {"type": "level", "target_db": span(-30.0, -20.0)},
    {"type": "level", "range_db": [span(-40.0, -30.0), span(-20.0, -10.0)]},
    {"type": "noise", "kind": "hum", "hz": span(50.0, 60.0), "snr_db": span(0.0, 9.0)},
    {"type": "noise", "kind": "hiss", "level_db": span(-60.0, -50.0), "points": POINTS},
    {"type": "noise", "kind": "hiss", "snr_db": 9, "band_hz": [span(0.0, 9.0), span(3e3, 4e3)]},
    {"type": "noise", "kind": "babble", "file": str(DEMO), "snr_db": 9, "talkers": span(1, 9)},
    {"type": "eq", "points": POINTS, "phase": span(0.0, 1.0), "reference_hz": span(5e2, 1e3)},
    {"type": "harmonics", "levels_db": [span(-40.0, -30.0)]},
    {"type": "harmonics", "thd_percent": span(0.0, 9.0), "slope_db": span(-9.0, -3.0)},
    {"type": "compressor", "threshold_db": span(-30.0, -20.0), "ratio": span(1.0, 4.0)},
    {
        "type": "compressor",
        "curve": [[span(-50.0, -40.0), span(0.0, 6.0)]],
        "attack_ms": span(1.0, 9.0),
        "release_ms": span(50.0, 90.0),
        "lookahead_ms": span(0.0, 3.0),
        "start_db": span(-90.0, -30.0),
        "above_hz": span(500.0, 900.0),
        "gain_db": span(0.0, 6.0),
    },
    {"type": "saturation", "ceiling_db": span(-9.0, 0.0), "gain_db": span(0.0, 6.0)},
    {"type": "saturation", "hardness": span(0.0, 1.0), "bias": span(-0.2, 0.2)},
    {"type": "suppressor", **dict.fromkeys(Suppressor.__struct_fields__, span(0.2, 0.9))},
    {"type": "agc", **dict.fromkeys(Agc.__struct_fields__, span(0.2, 0.9))},
    {"type": "room", "rt60_s": span(0.05, 0.2), "direct_db": span(0.0, 9.0)},
    {"type": "push-to-talk", "start_ms": span(0.0, 9.0), "end_ms": span(0.0, 9.0)},
    {"type": "sound", "hz": span(5e2, 9e2), "duration_ms": span(5.0, 9.0)},
    {"type": "sound", "level_db": span(-30.0, -20.0), "offset_ms": span(0.0, 9.0)},
    {"type": "sox", "effects": [["highpass", span(100.0, 300.0)]]},
    *({"type": "loss", "block_ms": span(5.0, 20.0), **pattern} for pattern in PATTERNS),
    {"type": "codec", "name": "opus", "bitrate": span(6000, 20000)},
    *({"type": "codec", "link": link} for link in LINKS),
]


def spans_in(tree, path=()):
    if isinstance(tree, Span):
        yield path, tree
    elif isinstance(tree, dict | list):
        for name, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from spans_in(branch, (*path, name))


def numeric(info):
    inner = [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
    inner += [getattr(info, name) for name in ("item_type", "value_type") if hasattr(info, name)]
    return isinstance(info, inspect.IntType | inspect.FloatType) or any(map(numeric, inner))


def test_the_tables_below_hold_every_numeric_field():
    kinds = [(name, load_object(target), TABLES) for name, target in STAGES.items()]
    kinds += [(link.__struct_config__.tag, link, LINKS) for link in get_args(Link)]
    kinds += [("codec", CodecStage.variant({"name": name}), TABLES) for name in CODECS]
    missing = {
        (name, field.name)
        for name, kind, tables in kinds
        for field in inspect.type_info(kind).fields
        if numeric(field.type)
        and not any(list(spans_in(t.get(field.name))) for t in tables if t["type"] == name)
    }
    assert missing == {("codec", "rate")}  # a few values only: see the last test


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table["type"])
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32))
def test_drawn_values_stay_in_range_and_vary(table, seed):
    if table["type"] == "sox":
        pytest.importorskip("sox")
        if not shutil.which("sox"):
            pytest.skip("needs SoX")
    ranged = deepcopy(table)
    for path, ends in spans_in(table):
        # Users write [0, 1], not [0.0, 1.0]: the field's type decides, and not the ends'.
        written = [int(end) if end % 1 == 0 else end for end in ends]
        functools.reduce(operator.getitem, path[:-1], ranged)[path[-1]] = {"uniform": written}
    channel = Channel([ranged])
    drawn = [channel.simulate(X, 8000, seed=seed, key=str(i)).drawn for i in range(16)]
    for path, (low, high) in spans_in(table):
        values = [each[".".join(map(str, (table["type"], *path)))] for each in drawn]
        assert all(low <= value <= high and type(value) is type(low) for value in values), path
        assert len(set(values)) >= (16 if isinstance(low, float) else 4), path


RATE = {"uniform": [0, 0.1]}


@pytest.mark.parametrize(
    "link",
    [
        {"type": "loss", "rate": RATE},
        {"type": {"choice": ["loss", "bit-errors"]}, "rate": RATE},
        {"choice": [{"type": "loss", "rate": RATE}]},
        {"type": "loss", "rate": {"choice": [RATE]}},
    ],
)
def test_a_drawn_loss_rate_is_the_one_applied(link, speech):
    channel = stage("codec", name="tetra", link=link)
    for key in "abcdef":
        result = channel.simulate(speech, 8000, key=key)
        rate = result.drawn.get("codec.link.rate") or result.drawn["codec.link"]["rate"]
        lost = result.events["codec.lost_frames"] / result.events["codec.frames"]
        assert 0 < rate < 0.1
        assert result.events.get("codec.raw_bit_error_rate", lost) == pytest.approx(rate, abs=0.04)


@pytest.mark.parametrize(("name", "field"), [("opus", "rate"), ("g726", "bitrate")])
def test_a_range_of_a_field_with_few_values_is_refused_on_loading(name, field):
    with pytest.raises(TetrasimError, match=f"{field}: .* takes one of"):
        stage("codec", name=name, **{field: {"uniform": [16000, 24000]}})
    channel = stage("codec", name=name, **{field: {"choice": [16000, 24000]}})
    drawn = {channel.simulate(X, 8000, key=key).drawn[f"codec.{field}"] for key in "abcdefgh"}
    assert drawn == {16000, 24000}
