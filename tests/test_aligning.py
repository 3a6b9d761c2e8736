"""Word times, on digits that were joined at known times."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, put, refused, rows
from tetrasim import read_audio, write_audio
from tetrasim.asr.aligning import ctc_frames


def joined_digits(data, count):
    """m.jsonl with strings of five, each a segment that starts 1 s in, and each word's true times."""
    rng, known = np.random.default_rng(0), rows(data / "digits/fsdd-test.jsonl")
    listed, truth = [], []
    for number in range(count):
        own = [row for row in known if row["speaker"] == ("lucas", "theo")[number % 2]]
        chosen, x = [own[n] for n in rng.choice(len(own), 5)], np.zeros(10000)
        for row in chosen:
            clip = read_audio(data / "digits" / row["audio_filepath"])[0]
            truth.append((len(x) / 8000, (len(x) + len(clip)) / 8000))
            x = np.concatenate([x, clip, np.zeros(rng.integers(400, 2400))])
        write_audio(name := f"{number:03}.wav", x, 8000)
        text = " ".join(row["text"].title() + "," for row in chosen)
        listed.append(
            {"audio_filepath": name, "offset": 1, "text": text, "speaker": own[0]["speaker"]}
        )
    put("m.jsonl", listed)
    return np.array(truth)


def share_within_50_ms(model, truth, here):
    cli("asr", "align", model, "m.jsonl", "-o", "w.ctm")
    assert json.loads(cli("wer", "m.jsonl", "w.ctm", "--json").out)["wer"] == 0
    times = np.loadtxt(here / "w.ctm", usecols=(2, 3)).cumsum(axis=1)
    return (abs(times - truth) <= 0.05).all(axis=1).mean()


def test_our_recogniser_finds_the_edges_of_words(data, here):
    some = rows(data / "digits/fsdd-train.jsonl")[::4]
    put("train.jsonl", some)
    cli("asr", "train", "train.jsonl", "model", "--whole-words", "--root", data / "digits")
    assert share_within_50_ms("model", joined_digits(data, 40), here) > 0.85
    assert (
        "40 utterances had word times" in cli("traffic", "m.jsonl", "out", "--words", "w.ctm").out
    )

    put("m.jsonl", [row | {"text": "eleven"} for row in rows("m.jsonl")[:1]])
    assert "'eleven'" in cli("asr", "align", "model", "m.jsonl", "-o", "w.ctm", status=1).err
    assert "only a CTC model" in refused("asr", "align", "whisper:x", "m.jsonl", "-o", "w.ctm")


def test_a_ctc_model_finds_the_edges_of_words(data, here):
    pytest.importorskip("transformers")
    assert (
        share_within_50_ms("ctc:facebook/wav2vec2-base-960h", joined_digits(data, 10), here) > 0.75
    )


@given(st.lists(st.integers(1, 2), min_size=1, max_size=4), st.integers(1, 6), st.integers(0, 99))
def test_the_ctc_path_is_the_best_of_all_that_spell_the_tokens(tokens, frames, seed):
    scores = np.random.default_rng(seed).normal(size=(frames, 3))
    paths = itertools.product(range(3), repeat=frames)
    spelling = [p for p in paths if [t for t, _ in itertools.groupby(p) if t] == tokens]
    places = ctc_frames(scores, tokens, 0)
    if not spelling:
        assert places is None
        return
    best = max(spelling, key=lambda path: scores[range(frames), path].sum())
    assert np.array([*tokens, 0])[places].tolist() == list(best)
