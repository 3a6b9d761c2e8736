"""A good file of each kind, damaged at random, through the whole command that reads it.

The command may succeed or fail, but never with a traceback.
"""

import contextlib
import io
import json
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import ROOT, cli, refused, rows, speech_at
from tetrasim import write_audio
from tetrasim.audio.writing import encode_audio
from tetrasim.link.tetra.etsi_files import to_serial, to_slot_file

RECORDING = {
    "id": "r",
    "sources": [{"type": "file", "channels": [0], "source": "a.wav"}],
    "sampling_rate": 8000, "num_samples": 4000, "duration": 0.5, "channel_ids": [0],
}  # fmt: skip
SAID = {"id": "u", "recording_id": "r", "start": 0.1, "duration": 0.2, "channel": 0, "text": "a b"}
CUT = SAID | {"supervisions": [SAID], "recording": RECORDING, "type": "MonoCut"}
ROW = {"id": "u", "audio_filepath": "a.wav", "offset": 0.1, "duration": 0.3, "text": "a b"}
CHANNEL = """version = 1
stage = [
    { type = "eq", curve = "curve.csv", phase = 0.5, reference_hz = 1000, label = "a" },
    { type = "noise", file = "a.wav", level_db = { choice = [-40, -50] }, points = [[1, 0]] },
    { type = "noise", kind = "hum", hz = 60, snr_db = 20, probability = 0.9 },
    { type = "harmonics", levels_db = [-30, { uniform = [-50, -40] }] },
    { type = "room", rt60_s = 0.1, direct_db = 3 },
    { type = "compressor", curve = [[-50, 0], [0, -9]], above_hz = 900, lookahead_ms = 2 },
    { type = "loss", trace = "trace.txt", start = 2, block_ms = 10, conceal = true },
    { type = "codec", name = "opus", bitrate = 9000, link = { type = "loss", rate = 0.1, burst = 2 } },
    { type = "loss", probabilities = { stay_good = 0.9, stay_bad = 0.5 } },
    { type = "suppressor", depth_db = 20, adapt_ms = 300, settle_ms = 50, network = 0.5 },
    { type = "agc", target_db = -20, hold_ms = 50, smoothing_ms = 40, start_gain_db = 3 },
    { type = "fitted-gain", weights = "gain.npz" },
    { type = "push-to-talk", start_ms = 10 },
    { type = "sound", hz = [800, 0], duration_ms = 20, at = "random", offset_ms = 5 },
]
"""
RECIPE = """version = 1
title = "A"
seed = 1
loss_patterns = 1
data = { train = ["kaldi"], test = ["kaldi"], most_tested = 1, recorded = { real = "cuts.jsonl" } }
channels = { weak = { channels = ["narrowband"], set = { "resample.rate" = 8000 } } }
[[table]]
title = "B"
train = ["clean", "weak"]
test = ["real"]
methods = ["htk+cmvn"]
paper = [10, ""]
gap = ["clean", "weak"]
pooled = true
"""
TABLES = {
    "clsp_334.tab": "".join(
        f"Word16 dico{i}_clsp[9] = {{ /* a */ 1, -2*2 }};\n" for i in (1, 2, 3)
    ),
    "ener_qua.tab": "Word16 t_qua_ener[2] = { 1, 2 };\n",
}


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


GOOD = {
    **{f"package/{name}": text for name, text in TABLES.items()},
    "package.zip": zipped(TABLES),
    "codebooks.json": (ROOT / "tetrasim" / "codecs" / "tetra" / "builtin.json").read_text(),
    "recipe.toml": RECIPE,
    "traffic.toml": (ROOT / "tetrasim" / "traffic" / "defaults.toml").read_text("utf-8"),
    "words.ctm": "r A 0.1 0.1 a\nr A 0.25 0.1 b 0.9\nv 1 0 0.2 b\n",
    **{
        f"short.{kind}": encode_audio(np.full(40, 0.1), 8000, kind)
        for kind in ("wav", "flac", "sph")
    },
    "field.toml": (ROOT / "tetrasim" / "presets" / "tetra-field.toml").read_text("utf-8"),
    "channel.toml": CHANNEL,
    "curve.csv": "Frequency (Hz),Gain (dB)\n100,-12.5\n1000,0\n3000,4\n",
    "gain.npz": (ROOT / "tests" / "stored" / "gain-1.npz").read_bytes(),
    "trace.txt": "0\n0\n1\n1\n0\n0\n0\n1\n",
    "bits": to_serial(np.eye(3, 137)),
    "slots": to_slot_file(np.full((2, 432), 127, np.int8)),
    "manifest.jsonl": json.dumps(ROW | {"speaker": "s", "channel": 0, "sample_rate": 8000}),
    "kaldi/wav.scp": "r a.wav\nq flac -cds a.wav |\n",
    "kaldi/segments": "u r 0.1 0.4\nv q 0 -1\n",
    "kaldi/text": "u a b\nv b\n",
    "kaldi/utt2spk": "u s\nv s\n",
    "kaldi/spk2gender": "s f\n",
    "kaldi/reco2file_and_channel": "r a A\nq a B\n",
    "lhotse/recordings.jsonl": json.dumps(RECORDING),
    "lhotse/supervisions.jsonl": json.dumps(SAID | {"speaker": "s"}),
    "cuts.jsonl": json.dumps(CUT),
    "voice.tsv": "client_id\tpath\tsentence\ns\ta.wav\tA b.\n",
    "metadata.csv": 'file_name,text,id\na.wav,"a, b",u\n',
    "metadata.jsonl": '{"file_name": "a.wav", "text": "a b", "id": 1, "speaker": "s"}\n',
    "lexicon": ";;; words\nA AH0\nA(2) EY1\nB B IY1\n",
    "lm.arpa": "\\data\\\nngram 1=4\nngram 2=2\n\n\\1-grams:\n-99 <s> -0.3\n-0.5 </s>\n-0.5 a -0.2\n"
    "-0.5 b 0\n\n\\2-grams:\n-0.1 <s> a\n-0.2 a b\n\n\\end\\\n",
    "heard.trn": "a b (u)\nb b (v)\n",
    "heard.jsonl": '{"id": "u", "text": "a", "pred_text": "a", "speaker": "s"}\n{"id": "v", "text": "b"}\n',
}
CORPUS = "new -c narrowband --copies 2 -j 1"
READERS = {
    **{name: [f"codec import {name.partition('/')[0]}"] for name in GOOD if "package" in name},
    **{name: [f"run {name} b.wav"] for name in GOOD if "short" in name},
    "codebooks.json": ["run a.wav b.wav --set codec.codebooks=codebooks.json"],
    "recipe.toml": ["experiment recipe.toml -o new -j 1"],
    "traffic.toml": ["traffic kaldi new -c narrowband -j 1 --settings traffic.toml"],
    "words.ctm": ["traffic kaldi new -c narrowband -j 1 --words words.ctm"],
    "field.toml": ["run a.wav b.wav -c field.toml"],
    "channel.toml": ["run a.wav b.wav -c channel.toml"],
    "curve.csv": ["run a.wav b.wav -c channel.toml"],
    "gain.npz": ["run a.wav b.wav -c channel.toml"],
    "trace.txt": ["loss fit trace.txt --json"],
    "bits": ["codec decode bits b.wav --codebooks builtin", "codec protect bits b"],
    "slots": ["codec recover slots b"],
    "lexicon": ["asr train kaldi model --lexicon lexicon"],
    "lm.arpa": ["asr decode {model} kaldi -o b --lm lm.arpa -j 1"],
    **{name: [f"wer kaldi/text {name}", f"wer {name} {name}"] for name in GOOD if "heard" in name},
}
for _name in GOOD.keys() - READERS.keys():
    _source = _name.partition("/")[0]
    READERS[_name] = [
        f"corpus {_source} {CORPUS}",
        f"features {_source} f -j 1",
        f"wer {_source} heard.trn",
    ]

ODD = [
    *(
        "",
        " ",
        "\n",
        "\r",
        "\t",
        "\0",
        ",",
        ";",
        '"',
        "'",
        "|",
        "#",
        "\\",
        "/",
        "..",
        "é",
        "\u2028",
    ),
    *(
        "0",
        "1",
        "-1",
        "2",
        "0.5",
        "1e-9",
        "1e9",
        "1e308",
        "9" * 30,
        "9" * 5000,
        "nan",
        "inf",
        "-inf",
        "²",
    ),
    *(
        "null",
        "true",
        "[]",
        "{}",
        "[[]]",
        "[0, 1]",
        '""',
        '"a"',
        '"\\u0000"',
        '"\\ud800"',
        '"."',
        '{"a": 1}',
    ),
    *(
        "{ choice = [1, 2] }",
        "{ uniform = [0, 1e9] }",
        "1979-05-27",
        "a" * 300,
        "<s>",
        "</s>",
        "()",
    ),
]
TOKEN = re.compile(rb'"[^"\n]*"|\[[^][\n]*\]|[\w.+-]+|.', re.DOTALL)


def damaged(content, edits):
    """Each edit replaces a byte or, in text, a token: by another of the file or by something odd."""
    if isinstance(content, bytes):
        changes = {place % len(content): choice % 256 for place, choice in edits}
        return bytes(changes.get(place, byte) for place, byte in enumerate(content))
    tokens = TOKEN.findall(content.encode())
    for place, choice in edits:
        options = [odd.encode() for odd in ODD] if choice % 4 else [*tokens, b"\xff"]
        words = [i for i, token in enumerate(tokens) if token.strip(b" :=,") or place % 8 == 0]
        if words:
            tokens[words[place // 8 % len(words)]] = options[choice // 4 % len(options)]
    return b"".join(tokens)


@contextlib.contextmanager
def good_files():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_audio("a.wav", speech_at(8000)[4000:8000], 8000)
        for name, content in GOOD.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        yield


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with good_files():
        cli("asr", "train", "kaldi", path := tmp_path_factory.mktemp("model") / "model.npz")
    return path


def read_with_edits(name, edits, model, status=(0, 1)):
    with good_files():
        Path(name).write_bytes(damaged(GOOD[name], edits))
        return [
            cli(*command.format(model=model).split(), status=status) for command in READERS[name]
        ]


@pytest.mark.parametrize("name", GOOD)
@settings(max_examples=settings().max_examples // 5)
@given(edits=st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 999)), min_size=1, max_size=3))
def test_a_damaged_file_never_gives_a_traceback(name, edits, model):
    for finished in read_with_edits(name, edits, model):
        assert finished.status == 0 or "error: " in finished.err


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("metadata.csv", ",text,", ',"text,', "metadata.csv, line 1: unexpected end"),
        ("cuts.jsonl", '"start": 0.1', '"start": 1e308', "seconds within 24 hours"),
        ("kaldi/segments", "0.4", "1e9", "seconds within 24 hours"),
    ],
)
def test_findings_that_are_refused(name, old, new, cause):
    with good_files():
        Path(name).write_text(GOOD[name].replace(old, new))
        assert cause in refused("features", name.partition("/")[0], "new")


@pytest.mark.parametrize("source", ["cuts.jsonl", "lhotse"])
def test_a_lhotse_id_may_be_a_number(source):
    with good_files():
        for name in filter(lambda name: name.startswith(source), GOOD):
            Path(name).write_text(GOOD[name].replace('"r"', "7"))
        cli("corpus", source, "new", "-c", "narrowband")
        assert [row["audio_filepath"] for row in rows("new/manifest.jsonl")] == ["audio/7.flac"]
