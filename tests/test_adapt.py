"""These download whisper-tiny and wav2vec2-base, and skip without the extra neural."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import cli, db, lag, put, refused, speech_at
from tests.manual_checks import SAID
from tetrasim import load_channel, score, write_audio
from tetrasim.asr.adapt.job import Model, adapt_model
from tetrasim.asr.adapt.plan import Plan
from tetrasim.asr.adapt.speech import prepare_speech
from tetrasim.asr.adapt.windows import Windows
from tetrasim.corpus.loading import distinct_utterances

WHISPER, CTC = "whisper:openai/whisper-tiny", "ctc:facebook/wav2vec2-base-960h"
FIRST = " ".join(SAID.split()[:4])  # in the first 1.6 s


@pytest.fixture
def transformers():
    pytest.importorskip("accelerate")
    return pytest.importorskip("transformers")


def corpus(text=FIRST, seconds=1.6, count=4):
    """The same words from `count` speakers, who differ in speed."""
    listed = []
    for number in range(count):
        rate = 15400 + 400 * number
        write_audio(f"{number}.wav", speech_at(rate)[: round(seconds * rate)], 16000)
        listed.append({"audio_filepath": f"{number}.wav", "text": text, "speaker": f"s{number}"})
    return put("m.jsonl", listed)


def results(folder):
    return json.loads(Path(folder, "adaptation.json").read_text())["results"]


def prepared(source, here, **options):
    settings = {"rate": 16000, "window": 8, "enough_seconds": 999, "objection": None} | options
    return prepare_speech(distinct_utterances(source), here, **settings)


def test_speakers_are_held_out_and_what_cannot_be_used_is_named(here):
    source = corpus(seconds=10, count=6)
    speech = prepared(source, here)
    trained, held = ({u.speaker for u in part} for part in (speech.train, speech.held_out))
    assert len(trained) == 5 and len(held) == 1 and not trained & held
    assert len(speech.train) == 10 and max(u.duration for u in speech.train) <= 8
    with pytest.raises(Exception, match="6 longer than the window of 8 s"):
        prepared(source, here, objection=lambda _: None)


def test_windows_are_twins_in_time_and_drawn_anew(here):
    speech = prepared(corpus(), here)
    windows = Windows(speech.train, load_channel("tetra-radio"), 16000, 8, seed=0)
    spoken = [window for window in map(windows.__getitem__, range(20)) if window.turns]
    assert len({window.heard.tobytes() for window in spoken}) == len(spoken) == 18
    for clean, heard, turns in spoken:
        assert len(clean) == len(heard) <= 8 * 16000 and abs(lag(clean, heard)) < 24
        assert turns[0].start == 0 and turns[-1].end <= len(clean) / 16000 + 1e-9
    assert not windows[9].clean.any() and db(windows[9].heard) > -70
    assert np.array_equal(windows[3].heard, spoken[3].heard)


def test_whisper_learns_without_transcripts_and_plain_transformers_loads_it(transformers, here):
    source = corpus(text="", seconds=10)
    options = ["-c", "tetra-field", "--language", "en", "--steps", 10, "--learning-rate", 5e-5]
    shown = cli("asr", "adapt", WHISPER, source, "out", *options)
    assert "Training without transcripts" in shown.err and "what the original hears" in shown.out
    first, *_, last = results("out")["checks"]
    assert last["held_out"] < first["held_out"]
    pipeline = transformers.pipeline("automatic-speech-recognition", "out", device="cpu")
    heard = pipeline(speech_at(16000), generate_kwargs={"language": "en", "num_beams": 1})["text"]
    assert score({"a": SAID}, {"a": heard}, normalise="whisper").wer < 20
    assert (
        pipeline.model.config.eos_token_id
        not in pipeline.model.generation_config.begin_suppress_tokens
    )

    assert cli("asr", "adapt", WHISPER, source, "out", *options).out == shown.out
    other = cli("asr", "adapt", WHISPER, source, "out", *options, "--seed", 1, status=1)
    assert "other settings (seed)" in other.err


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(transformers, here):
    utterances, plan = distinct_utterances(corpus()), Plan(steps=8, window=3)
    model, channel = (
        Model("whisper", "openai/whisper-tiny", device="cpu"),
        load_channel("tetra-field"),
    )

    def train(name, progress=lambda *_: None):
        return adapt_model(
            model, utterances, here / name, channel, plan, measure=False, progress=progress
        )

    def stop(done, _):
        if done == 6:
            raise KeyboardInterrupt

    first, *_, last = train("unbroken")["checks"]
    assert last["held_out"] < first["held_out"] / 2
    with pytest.raises(KeyboardInterrupt):
        train("stopped", stop)
    assert "its training is not finished" in refused(
        "asr", "decode", "stopped", "m.jsonl", "-o", "h"
    )
    steps = []
    train("stopped", lambda _, total: steps.append(total))
    assert steps == [4] * 4
    weights = [(here / name / "model.safetensors").read_bytes() for name in ("unbroken", "stopped")]
    assert weights[0] == weights[1]
    cli("asr", "decode", "stopped", "m.jsonl", "-o", "h", "--language", "en")
    assert json.loads(cli("wer", "m.jsonl", "h", "--json").out)["wer"] < 30


@pytest.mark.parametrize("transcripts", [True, False])
def test_a_ctc_models_loss_falls(transcripts, transformers, here):
    plan = Plan(steps=6, window=2, transcripts=transcripts)
    channel = load_channel("tetra-radio", overrides={"hiss.level_db": -30})
    model, utterances = Model(*CTC.split(":")), distinct_utterances(corpus())
    first, *_, last = adapt_model(model, utterances, here / "out", channel, plan, measure=False)[
        "checks"
    ]
    assert last["held_out"] < first["held_out"]
    pipeline = transformers.pipeline("automatic-speech-recognition", "out", device="cpu")
    assert score({"a": SAID}, {"a": pipeline(speech_at(16000))["text"]}).wer < 30


def test_a_recipe_compares_recognisers_and_seeds(transformers, here):
    corpus()
    write_audio("quiet/a.wav", np.random.default_rng(0).normal(0, 0.01, 32000), 16000)
    recipe = f"""version = 1
    title = "A"
    data = {{ train = ["m.jsonl"], test = ["m.jsonl"], no_speech = ["quiet"] }}
    recognisers.Tiny = {{ model = "{WHISPER}", language = "en", adapt = {{ steps = 4, window = 2 }} }}
    [[table]]
    title = "B"
    recognisers = ["gmm", "Tiny"]
    train = ["narrowband"]
    seeds = 2
    """
    assert (
        f"Tiny is {WHISPER}" in cli("experiment", put("r.toml", recipe), "-o", "out", "-j", 1).out
    )
    with open("out/results.csv") as file:
        ours, tiny = csv.DictReader(file)
    assert (ours["recogniser"], tiny["model"], tiny["words"]) == ("gmm", WHISPER, "32")
    assert float(tiny["invented"]) >= 0 and len(list(here.glob("out/cache/*/config.json"))) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"{WHISPER} m.jsonl .", "is not empty"),
        (f"{WHISPER} m.jsonl out --steps 0", "steps"),
        (f"{WHISPER} 0.wav out --transcripts", "has no transcripts"),
        (f"{WHISPER} half.jsonl out", "1 of 2 utterances have text"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_is_loaded(arguments, cause, here):
    corpus()
    put("half.jsonl", [{"audio_filepath": "0.wav", "text": "a"}, {"audio_filepath": "1.wav"}])
    assert cause in cli("asr", "adapt", *arguments.split(), status=1).err.splitlines()[-1]
