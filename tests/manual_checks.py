"""What each page's examples must produce. A check runs in their folder, and gets their variables."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

import tetrasim
from tests.helpers import db, lag, rows, snr, speech_at
from tetrasim.corpus.loading import distinct_utterances, load_utterances
from tetrasim.numerics.seeds import Seeds
from tetrasim.stages.base import Context

SAID = (
    "and mister john dashwood had then leisure to consider how much there might be prudently in "
    "his power to do for them he was not an ill disposed young man"
)


def printed():
    return Path("printed").read_text()


def assert_is_the_speech_but_changed(audio, rate=8000, like=0.7):
    """As long as the demo clip, in time with it, and rising and falling with it."""
    x, own_rate = tetrasim.read_audio(audio) if isinstance(audio, str) else (audio, rate)
    clean = speech_at(rate)
    assert (own_rate, len(x)) == (rate, len(clean))
    assert abs(lag(clean, x)) <= rate / 4000 and snr(clean, x) < 30
    envelopes = [z[: 10 * rate].reshape(100, -1).std(axis=1) for z in (clean, x)]
    assert np.corrcoef(envelopes)[0, 1] > like


def word_error_rates():
    return [float(rate) for rate in re.findall(r"WER ([\d.]+) %", printed())]


def distance_db(a, b):
    """Between the long-term spectra of two signals."""
    spectra = [abs(np.fft.rfft(x[:80000].reshape(-1, 64))).mean(axis=0)[3:27] for x in (a, b)]
    return np.std(20 * np.log10(spectra[0] / spectra[1]))


def readme(radio, speech, **_):
    assert_is_the_speech_but_changed("radio.wav")
    assert_is_the_speech_but_changed(radio, 16000)
    first, second = rows("data/train_radio/manifest.jsonl")
    assert first["text"] == second["text"] == SAID and first["drawn"] != second["drawn"]
    calibration("tetra-radio")
    clean_model, radio_model = word_error_rates()
    assert radio_model <= min(clean_model, 10)


def calibration(preset="tetra-handset", **_):
    x = speech_at(8000)
    real = tetrasim.load_channel(preset)(x, 8000)
    fitted, bare = (tetrasim.load_channel(name)(x, 8000) for name in ("radio.toml", "tetra"))
    assert distance_db(real, fitted) < distance_db(real, bare) / 2
    assert "<audio" in Path("radio.html").read_text()
    assert re.search("^Verdict: (good|rough)", printed(), re.MULTILINE)


def channels(y, result, batch, **_):
    assert batch.shape == (2, 16000) and batch[0, 8000:].any() and not batch[1, 8000:].any()
    assert 0.03 * result.events["codec.lost_frames"] == pytest.approx(
        np.diff(result.lost).sum(), abs=0.04
    )
    assert_is_the_speech_but_changed("radio.wav")
    assert_is_the_speech_but_changed("radio-16k.wav", 16000)
    assert_is_the_speech_but_changed(y, like=0.5)
    assert Path("report.html").read_text().count("<audio") > 8
    assert 0 < result.events["codec.lost_frames"] < result.events["codec.frames"] / 2
    assert snr(result.audio, tetrasim.read_audio("radio.flac")[0]) > 50
    example = tetrasim.load_channel("example.toml")
    results = [example.simulate(speech_at(8000), 8000, key=str(n)) for n in range(12)]
    assert len({each.drawn["codec.link.rate"] for each in results}) == 12
    assert {each.drawn["codec.name"] for each in results} == {"tetra", "amr475"}
    for each in results:
        assert 0.01 <= each.drawn["codec.link.rate"] <= 0.1
        assert each.events["codec.lost_frames"] < 0.2 * each.events["codec.frames"]


def codecs(frames, pcm, **_):
    assert re.search(r"^tetra +yes", printed(), re.MULTILINE)
    decoded = tetrasim.read_audio("decoded.wav")[0]
    assert (len(decoded) % 240, lag(speech_at(8000), decoded)) == (0, 40)
    assert Path("speech.bits").stat().st_size == len(decoded) // 240 * 276
    assert (frames.shape, pcm.shape) == ((10, 137), (2400,))


def corpora(**_):
    first, second = rows("radio/manifest.jsonl")
    assert (first["id"], second["id"]) == ("a.flac-copy0", "a.flac-copy1")
    assert_is_the_speech_but_changed(f"radio/{first['audio_filepath']}", 16000, like=0.5)
    assert Path("data/train_radio/text").read_text() == f"a-radio {SAID}\n"
    assert_is_the_speech_but_changed(
        f"sharded/{rows('sharded/manifest.jsonl')[0]['audio_filepath']}"
    )


def listings(**_):
    assert (
        Path("calls/calls.csv").read_text()
        == "clip,caption\nspeech.flac,and mister john dashwood\n"
    )
    assert rows("calls/manifest.jsonl")[0]["text"] == "and mister john dashwood"
    assert_is_the_speech_but_changed("calls/speech.flac")


def scoring(**_):
    assert word_error_rates() == [16.67]


def links(**_):
    plain = tetrasim.load_channel("tetra")(*tetrasim.read_audio("speech.flac"))
    single, runs = (np.loadtxt(name) for name in ("single.txt", "runs.txt"))
    assert (
        len(single) == len(runs) == 60
        and np.diff(runs).clip(0).sum() < np.diff(single).clip(0).sum()
    )
    assert_is_the_speech_but_changed("chain.wav", like=0.4)
    for name in ("lossy.wav", "faded.wav"):
        assert_is_the_speech_but_changed(name, like=0.6)
        assert snr(plain, tetrasim.read_audio(name)[0]) < 20
    lost = np.loadtxt("trace.txt")
    assert (len(lost), lost.mean()) == (10000, pytest.approx(0.2, abs=0.03))
    assert float(re.search(r"burst ([\d.]+)", printed())[1]) == pytest.approx(4, abs=0.5)
    assert Path("recovered.bits").read_bytes().startswith(Path("speech.bits").read_bytes())


def recognition(restored, radio, x, rate, **_):
    assert word_error_rates()[0] <= 10 and "against clean.hyp" in printed()
    clean = tetrasim.extract_features(x, rate)
    assert db(restored - clean) < db(radio - clean)
    assert Path("features/feats.scp").read_text().startswith("speech.flac ")
    with open("results/results.csv") as file:
        found = {
            (r["train"], r["test"], r["compensation"]): float(r["wer"])
            for r in csv.DictReader(file)
        }
    assert len(found) == 8 and found["weak", "weak", "none"] < found["narrowband", "weak", "none"]


def dsr(received, features, **_):
    assert (
        tetrasim.score({"u": SAID}, {"u": Path("dsr.hyp").read_text().partition(" ")[2]}).wer < 30
    )
    assert {"feats.ark", "reliabilities.ark", "uncertainties.ark"} < {
        p.name for p in Path("repaired").iterdir()
    }
    assert received.features.shape == features.shape
    assert received.reliabilities[20:30].max() < 1 == received.reliabilities[100:].min()


def training_loops(audio, part, recording, cuts, y, dataset, **_):
    assert audio.shape == (2, 1, 16000) and audio.std() > 0.005
    clean = recording.load_audio(offset=1.0, duration=4.948)
    assert part.shape == clean.shape and abs(lag(clean[0], part[0])) < 5 and snr(clean, part) < 20
    assert (len(cuts), y.shape) == (1, (16000,))
    Path("mapped.flac").write_bytes(dataset[0]["audio"]["bytes"])
    assert_is_the_speech_but_changed("mapped.flac", 16000, like=0.5)


def extending(**names):
    y = names["Dropouts"](share=0.25).apply(np.ones(4000, "f4"), Context("a", 8000, Seeds(0, "")))
    assert y.mean() == pytest.approx(0.75, abs=0.03)
    codec, pcm = names["Coarse"]("coarse", bits=6), np.arange(-32000, 32000, 400, dtype=np.int16)
    assert np.array_equal(codec.decode(codec.encode(pcm)), pcm // 1024 * 1024)


def composing(first, second, **_):
    assert_is_the_speech_but_changed("path.wav", like=0.5)
    assert first.drawn == second.drawn and snr(first.audio, second.audio) < 30
    example, x = tetrasim.load_channel("example.toml"), speech_at(16000)[:4000]
    results = [example.simulate(x, 16000, key=str(n)) for n in range(30)]
    assert {(r.drawn["condition"], r.rate) for r in results} == {
        ("clean", 16000),
        ("radio", 16000),
        ("phone", 16000),
    }


def traffic(**_):
    whole, cut, night = (rows(f"{name}/manifest.jsonl") for name in ("logs", "turns", "night"))
    assert [row["text"] for row in whole if row["sources"]] == [SAID]
    assert Path("log.html").read_text().count("<audio") == len(whole)
    assert " ".join(f"{row['cut_words']} {row['text']}" for row in cut).split() == SAID.split()
    assert sum(bool(row["sources"]) for row in cut) > 1
    assert night[0]["keyed"][0] >= 1 and "signal.sound.end_s" in night[0]["events"]


def shards(**_):
    ((utterance, x, rate),) = load_utterances(distinct_utterances("again"))
    assert (utterance.text, rate) == (SAID, 8000) and Path("again/shard-000000.tar").is_file()
    assert_is_the_speech_but_changed(x, like=0.5)


def tutorial(**_):
    assert re.search("^Verdict: rough", printed(), re.MULTILINE)
    clean_model, fitted_model = word_error_rates()
    assert clean_model == pytest.approx(18, abs=4) and fitted_model == pytest.approx(14, abs=3)
    assert fitted_model < clean_model - 2
