"""These download openai/whisper-tiny, and skip without the extra neural."""

import numpy as np
import pytest

from tests.helpers import cli, put, refused, speech_at
from tests.manual_checks import SAID
from tetrasim import load_channel, read_audio, score, write_audio

transformers = pytest.importorskip("transformers")
NAME = "openai/whisper-tiny"
MODEL = f"whisper:{NAME}"


def test_the_judge_gives_the_hypotheses_of_transformers_own_pipeline(here):
    x = speech_at(16000)
    clips = {f"{n}.wav": x[n * 9000 : 60000 + n * 11000] for n in range(9)}  # over one batch
    clips["radio.wav"] = load_channel("tetra-radio", rate=16000)(x, 16000)
    clips["long.wav"] = np.concatenate([x, speech_at(15000), speech_at(17000), x[:80000]])
    for name, clip in clips.items():
        write_audio(f"in/{name}", clip, 16000)
    write_audio("in/short.wav", x[:800], 16000)
    cli("asr", "decode", MODEL, "in", "-o", "heard", "--language", "English", "--device", "cpu")
    heard = dict(line.partition(" ")[::2] for line in (here / "heard").read_text().splitlines())
    assert heard.pop("short.wav") == ""

    pipeline = transformers.pipeline("automatic-speech-recognition", NAME, device="cpu")
    settings = {"num_beams": 1, "language": "en", "task": "transcribe"}
    for name, words in heard.items():
        long = name == "long.wav"
        theirs = pipeline(
            read_audio(f"in/{name}")[0], generate_kwargs=settings, return_timestamps=long
        )
        assert words.split() == theirs["text"].split()
    assert score({"a": SAID}, {"a": heard["radio.wav"]}, normalise="whisper").wer < 40
    assert len(heard["long.wav"].split()) > 3 * len(SAID.split()) - 10


def test_a_folder_is_known_for_whisper_and_judges_a_recipe(clip, here):
    for kind in (transformers.WhisperForConditionalGeneration, transformers.WhisperProcessor):
        kind.from_pretrained(NAME).save_pretrained("mine")
    put("m.jsonl", [{"audio_filepath": clip.name, "text": SAID}])
    recipe = 'version = 1\ntitle = "A"\njudge = "mine"\nlanguage = "en"\nnormalise = "whisper"\n'
    put("r.toml", recipe + 'data.test = ["m.jsonl"]\n[[table]]\ntitle = "B"\n')
    cli("experiment", "r.toml", "-o", "out")
    header, row = (line.split(",") for line in (here / "out/results.csv").read_text().splitlines())
    assert float(row[header.index("wer")]) < 20


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (MODEL, "--language klingon", "give a name or a code"),
        (MODEL, "--device cuda:99", "PyTorch cannot use it"),
        (MODEL, "--lm-weight 2", "--lm-weight: does not apply to a Whisper model"),
        (f"ctc:{NAME}", "", "cannot be loaded as a CTC model"),
        ("ctc:facebook/wav2vec2-base-960h", "--language de", "does not apply to a CTC model"),
        ("whisper:facebook/wav2vec2-base-960h", "", "a Whisper model"),
    ],
)
def test_what_cannot_work_is_refused(model, options, cause, clip, here):
    assert cause in refused("asr", "decode", model, clip, "-o", "heard", *options.split())
