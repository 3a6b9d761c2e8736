import contextlib
import csv
import dataclasses
import functools
import http.server
import itertools
import json
import math
import re
import runpy
import struct
import sys
import tarfile
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers import ROOT, cli, put, refused, rows, speech_at, tone, write_rows
from tetrasim import (
    TetrasimError,
    extract_features,
    load_recogniser,
    read_audio,
    write_audio,
)
from tetrasim.asr.language_model import parse_arpa, to_arpa, train_ngrams
from tetrasim.asr.lexicon import read_lexicon
from tetrasim.asr.search import best_words, network, ngram_grammar
from tetrasim.asr.training import train_recogniser
from tetrasim.corpus.audio import Audio
from tetrasim.experiments.recipe import read_recipe

PITCHES = {"a": 400, "b": 900, "c": 1700, "d": 2600}
WORDS = ["ab", "cad", "db"]


def whistle(folder, name, count, seed):
    """A corpus of a language whose letters are tones."""
    rng, listed = np.random.default_rng(seed), []
    for number in range(count):
        words = rng.choice(WORDS, rng.integers(2, 5))
        parts = [np.zeros(1200)]
        for word in words:
            parts += [*(tone(PITCHES[c], rng.uniform(0.08, 0.14)) for c in word), np.zeros(500)]
        x = np.concatenate([*parts, np.zeros(800)])
        write_audio(
            folder / (path := f"{name}/take {number}.wav"), x + rng.normal(0, 0.003, len(x)), 8000
        )
        listed.append(
            {"audio_filepath": path, "text": " ".join(words), "speaker": f"s{number % 5}"}
        )
    return write_rows(folder / f"{name}.jsonl", listed)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    whistle(folder, "test", 10, 1)
    cli("asr", "train", whistle(folder, "train", 60, 0), folder / "model")
    return folder


def wer(reference, hypotheses):
    return json.loads(cli("wer", reference, hypotheses, "--json").out)["wer"]


@pytest.mark.parametrize("options", [[], ["--whole-words"], ["--frontend", "afe"], ["--lexicon"]])
def test_a_toy_language_is_learnt(toy, tmp_path, options):
    (tmp_path / "dic").write_text(
        ";;; tones\r\nAB  A B\r\nCAD\tC A D\r\nCAD(2) C D\r\n\r\nDB 1.0 D B"
    )
    cli(
        "asr",
        "train",
        toy / "train.jsonl",
        tmp_path / "m",
        *options,
        *[tmp_path / "dic"] * (options == ["--lexicon"]),
    )
    cli("asr", "decode", tmp_path / "m", toy / "test.jsonl", "-o", tmp_path / "hyp")
    assert wer(toy / "test.jsonl", tmp_path / "hyp") == 0


def test_decoding_does_not_depend_on_jobs_and_names_bad_files(toy, tmp_path):
    write_audio(toy / "short.wav", np.zeros(10), 8000)
    listed = [
        *rows(toy / "test.jsonl"),
        {"audio_filepath": "short.wav"},
        {"audio_filepath": "gone.wav"},
    ]
    command = ["asr", "decode", toy / "model", write_rows(toy / "more.jsonl", listed), "-o"]
    for jobs in (1, 2):
        assert "gone.wav" in cli(*command, tmp_path / str(jobs), "-j", jobs, status=1).err
    assert (tmp_path / "1").read_text() == (tmp_path / "2").read_text()
    assert (tmp_path / "1").read_text().endswith("\nshort.wav\n")
    assert "also an input" in refused(*command, toy / "more.jsonl")
    assert "not a tetrasim recogniser" in refused(
        "asr", "decode", toy / "short.wav", toy / "test", "-o", "-"
    )


def test_weights_of_one_change_nothing_and_of_zero_say_nothing(toy):
    model = load_recogniser(toy / "model")
    x = extract_features(*read_audio(toy / "test" / "take 0.wav"))
    assert np.array_equal(
        model.mixtures.scores(x, reliabilities=np.ones_like(x)), model.mixtures.scores(x)
    )
    assert abs(model.mixtures.scores(x, reliabilities=0 * x)).max() < 1e-5
    weights, (shares, means, variances) = (
        np.random.default_rng(0).random(39),
        dataclasses.astuple(model.mixtures),
    )
    each = np.exp(-0.5 * (x[30] - means) ** 2 / variances) / np.sqrt(2 * np.pi * variances)
    expected = (shares * (each**weights).prod(axis=2)).sum(axis=0)
    found = model.mixtures.scores(x[30:31], reliabilities=weights[None])[0]
    assert found.max() == pytest.approx(np.log(expected.max()), abs=0.01)


@pytest.mark.slow
def test_an4_is_recognised_better_than_by_kaldis_monophones(data, tmp_path):
    an4 = data / "an4"
    cli("asr", "train", an4 / "train.jsonl", tmp_path / "m", "--lexicon", an4 / "an4.dic")
    cli(
        "asr",
        "decode",
        tmp_path / "m",
        an4 / "test.jsonl",
        "-o",
        tmp_path / "h",
        "--lm",
        an4 / "an4.lm",
    )
    assert wer(an4 / "test.jsonl", tmp_path / "h") < 10.6


def log_probability(model, ngram):
    if ngram in model:
        return model[ngram][0]
    return model.get(ngram[:-1], (0, 0))[1] + log_probability(model, ngram[1:])


SENTENCES = st.lists(st.lists(st.sampled_from("abc"), max_size=6), min_size=1, max_size=25)


@given(SENTENCES, st.integers(1, 4))
def test_every_context_sums_to_one_also_through_an_arpa_file(sentences, order):
    model = parse_arpa(enumerate(to_arpa(train_ngrams(sentences, order)).split("\n")))
    words = [ngram[0] for ngram in model if len(ngram) == 1]
    for context in [(), *(ngram for ngram in model if len(ngram) < order)]:
        assert sum(10 ** log_probability(model, (*context, w)) for w in words) == pytest.approx(
            1, abs=1e-4
        )


def test_kneser_ney_by_hand():
    # Bigrams: <s> a (2), a b, a </s>, b </s>. Too few for estimates, so the discounts are 0.5 and 1.
    # Continuations: a 1, b 1, </s> 2; they leave 2/4 to the four words with <unk>.
    model = train_ngrams([["a", "b"], ["a"]], 2)
    assert 10 ** model["b",][0] == pytest.approx(0.5 / 4 + 0.5 / 4)
    assert 10 ** model["a", "b"][0] == pytest.approx(0.5 / 2 + 0.5 * 0.25)


@given(SENTENCES, st.integers(0, 2**32))
def test_the_search_finds_the_best_path_for_a_bigram(sentences, seed):
    model, acoustic = (
        train_ngrams([*sentences, "abc"], 2),
        np.random.default_rng(seed).normal(0, 2, (4, 4)),
    )
    net = network([(word, [word + 1]) for word in range(3)], [0], np.full(4, 0.5))

    def best_score(words):
        chain = "0*" + "".join(f"{w + 1}+0*" for w in words)
        paths = (
            p
            for p in itertools.product(range(4), repeat=4)
            if re.fullmatch(chain, "".join(map(str, p)))
        )
        said = ["<s>", *("abc"[w] for w in words), "</s>"]
        language = math.log(10) * sum(
            log_probability(model, pair) for pair in itertools.pairwise(said)
        )
        return language + max((acoustic[range(4), path].sum() for path in paths), default=-np.inf)

    everything = (words for n in range(5) for words in itertools.product(range(3), repeat=n))
    found = best_words(acoustic, net, ngram_grammar(model, "abc", 1, 0))
    assert best_score(found) == pytest.approx(max(map(best_score, everything)), abs=1e-4)


@given(
    st.lists(
        st.sampled_from(
            [
                "\\data\\",
                "\\1-grams:",
                "\\2-grams:",
                "\\end\\",
                "ngram 1=x",
                "-1 a",
                "-1 a b 0",
                "nan a",
                "x",
                "1e999 a",
            ]
        )
    )
)
def test_any_arpa_text_is_read_or_refused(lines):
    with contextlib.suppress(TetrasimError):
        assert np.isfinite(list(parse_arpa(enumerate(lines)).values())).all()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text('aB(2) \t\n;#,"1.{}', max_size=20))
def test_any_lexicon_is_read_or_refused(tmp_path, text):
    (tmp_path / "file").write_text(text)
    with contextlib.suppress(TetrasimError):
        assert all(all(spoken) for spoken in read_lexicon(tmp_path / "file").values())


@pytest.mark.parametrize("file_format", ["kaldi", "htk", "npy"])
def test_features_are_written_in_each_format(toy, tmp_path, file_format):
    cli("features", toy / "test.jsonl", tmp_path, "--frontend", "es201108", "--format", file_format)
    name, place = (tmp_path / "feats.scp").read_text().splitlines()[0].split(" ", 1)
    expected = extract_features(*read_audio(toy / "test" / "take 0.wav"), "es201108")
    assert name == "test/take%200.wav"
    if file_format == "npy":
        found = np.load(place)
    elif file_format == "htk":
        assert np.fromfile(place, ">i4,>i4,>i2,>i2", 1).item() == (
            len(expected),
            100000,
            56,
            0o20106,
        )
        found = np.fromfile(place, ">f4", offset=12)
    else:
        start, archive = int(place.rpartition(":")[2]), (tmp_path / "feats.ark").read_bytes()
        assert archive[: start + 15] == f"{name} \0BFM ".encode() + struct.pack(
            "<bibi", 4, len(expected), 4, 14
        )
        found = np.frombuffer(archive, "<f4", expected.size, start + 15)
    assert np.array_equal(found.reshape(-1, 14), expected)


def test_features_can_be_compensated_for_another_recogniser(toy, tmp_path):
    cli("corpus", toy / "test.jsonl", tmp_path / "radio", "-c", "tetra-radio")
    for name, like in (("a", "model"), ("b", "train.jsonl")):
        cli(
            "features",
            tmp_path / "radio",
            tmp_path / name,
            "--format",
            "npy",
            "--compensation",
            "cmc",
            "--like",
            toy / like,
        )
        x = np.concatenate([np.load(path) for path in (tmp_path / name).rglob("*.npy")])
        assert x.std(axis=0) == pytest.approx(
            load_recogniser(toy / "model").codebook.moments()[1] ** 0.5, rel=0.35
        )


RECIPE = """
version = 1
title = "<b>Toy</b>"
data = { train = ["train.jsonl"], test = ["test.jsonl"], recorded = { Mine = "test.jsonl" } }
channels."=Loud" = { channels = ["tetra-radio"], set = { "hiss.level_db" = -20 } }

[[table]]
title = "Channels"
train = ["clean", "*"]
test = ["=Loud", "Mine"]
gap = ["clean", "*"]

[[table]]
title = "Packets"
methods = ["es201108"]
schemes = ["repetition", "double8-200+weighted"]
conditions = { none = "none", 5 = "condition-5" }
ranking = ["repetition", "double8-200+weighted"]
"""


def test_a_recipe_trains_and_tests_on_logs(toy, tmp_path):
    table = (
        '[[table]]\ntitle = "B"\ntrain = ["clean", "*"]\ntest = ["traffic:narrowband"]\nseeds = 2'
    )
    (tmp_path / "r.toml").write_text(RECIPE.partition("[[table]]")[0] + table)
    cli("experiment", tmp_path / "r.toml", "--data", toy, "-o", tmp_path / "out")
    with (tmp_path / "out" / "results.csv").open() as file:
        plain, logs = csv.DictReader(file)
    assert int(logs["words"]) == 2 * sum(len(r["text"].split()) for r in rows(toy / "test.jsonl"))
    assert logs["train"] == "traffic:narrowband" and float(logs["wer"]) != float(plain["wer"])


def test_a_second_pass_makes_the_words_of_the_first_more_likely(toy):
    model = load_recogniser(toy / "model")
    paths = sorted((toy / "test").iterdir())
    warped = [1.3 * extract_features(*read_audio(path)) + 0.5 for path in paths]
    before, after = (
        np.mean([model.mixtures.scores(x).max(axis=1).mean() for x in utterances])
        for utterances in (warped, model.refitted(warped))
    )
    assert after > before + 5


def test_an_experiment_reports_and_resumes(toy, tmp_path):
    (tmp_path / "r.toml").write_text(RECIPE)
    command = ["experiment", tmp_path / "r.toml", "--data", toy, "-o", tmp_path / "out"]
    assert "Condition 5: the ranking" in cli(*command).out
    with (tmp_path / "out" / "results.csv").open() as file:
        found = list(csv.DictReader(file))
    assert [row["test"] for row in found[:4]] == ["'=Loud", "'=Loud", "Mine", "Mine"]
    assert float(found[0]["wer"]) > float(found[1]["wer"])
    assert [float(row["wer"]) > 0 for row in found[2:6]] == [False, False, False, True]
    assert (found[1]["gap_closed"], found[7]["bit_rate"], found[7]["delay_ms"]) == (
        "100.0",
        "5200",
        "400",
    )
    assert "&lt;b&gt;Toy" in (tmp_path / "out" / "report.html").read_text()

    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "out" / "cache").iterdir()}
    cli(*command)
    assert {
        path: path.stat().st_mtime_ns for path in (tmp_path / "out" / "cache").iterdir()
    } == kept
    (tmp_path / "r.toml").write_text(RECIPE.replace("= -20", "= -21"))
    cli(*command)
    assert len(list((tmp_path / "out" / "cache").iterdir())) == len(kept) + 3
    (tmp_path / "r.toml").write_text(RECIPE.replace('"Mine"]', '"mine"]'))
    assert "unknown channel 'mine'" in refused(*command)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "recipes").glob("*.toml")), ids=lambda path: path.name
)
def test_the_shipped_recipes_are_valid(path):
    recipe = read_recipe(path)
    files = [name for radio in recipe.channels.values() for name in radio.channels if "." in name]
    assert all((path.parent / name).is_file() for name in files)
    assert all(table.cells() for table in recipe.table)


def test_the_download_is_checked_and_laid_out(tmp_path, monkeypatch):
    script, source = runpy.run_path(ROOT / "recipes" / "get_data.py"), tmp_path / "an4-main"
    for part, name in (("train", "an1-fash-b"), ("test", "an2-mblb-b")):
        write_audio(source / "wav" / part / name[4:8] / f"{name}.wav", tone(300), 8000)
        (source / "etc").mkdir(exist_ok=True)
        (source / "etc" / f"an4_{part}.transcription").write_text(f"<s> ONE OH </s> ({name})\n")
    for name in ("LICENSE", "etc/an4.dic", "etc/an4.lm"):
        (source / name).touch()
    with tarfile.open(tmp_path / "an4.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    (tmp_path / "data" / "digits").mkdir(parents=True)
    (tmp_path / "data" / "digits" / "fsdd-train.jsonl").touch()

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/an4.tar.gz"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(sys, "argv", ["get_data.py", str(tmp_path / "data"), "--an4", url])
        with pytest.raises(SystemExit, match="checksum"):
            script["main"]()
        patterns = script["SOURCES"]["an4"][1]
        script["SOURCES"]["an4"] = url, patterns, script["checksum"](source, patterns)
        script["main"]()
        server.shutdown()
    (row,) = rows(tmp_path / "data" / "digits" / "an4-digits-train.jsonl")
    assert (row["text"], row["speaker"], row["duration"]) == ("ONE OH", "fash", 1)
    assert (tmp_path / "data" / "digits" / row["audio_filepath"]).is_file()


def test_an_utterance_too_long_to_align_is_refused():
    with pytest.raises(TetrasimError, match="limit of 10 minutes"):
        train_recogniser([(np.zeros((60_001, 39), "f4"), "a b")], "htk", 8000)


@pytest.mark.parametrize(
    "text",
    [
        "ab\t0.99\t0.1\t1.0\t1.0\tAA1 B\nc\tK\n",
        "ab 1 0.2 1.1 AA1 B\nc 1 0.5 0.9 K\n",
        "ab 1 AA0 B\nc 1 K\n",
        "ab;0,5;AA B\nc;1;K\n",
    ],
)
def test_probabilities_in_a_lexicon_are_no_phones(tmp_path, text):
    assert read_lexicon(put(tmp_path / "a", text)) == {"ab": [("AA", "B")], "c": [("K",)]}


def test_digits_that_are_phones_or_tones_stay(tmp_path):
    assert read_lexicon(put(tmp_path / "a", "eux 2\nun 9 n\n"))["un"] == [("9", "n")]
    assert read_lexicon(put(tmp_path / "a", "a ai1\nb ai4\n"))["a"] == [("ai1",)]


def test_htk_files_have_what_their_header_says(toy, here):
    cli("features", toy / "test" / "take 0.wav", "plain", "--format", "htk")
    (path,) = Path("plain/feats").iterdir()
    assert np.fromfile(path, ">i2", 6)[5] == 0o5506  # MFCC_E_D_A_Z
    found = np.fromfile(path, ">f4", offset=12).reshape(-1, 39)
    x = 32768 * read_audio(toy / "test" / "take 0.wav")[0].astype(float)
    energies = [np.log(np.sum(x[80 * n :][:200] ** 2)) for n in range(len(found))]
    assert found[:, 12] == pytest.approx(energies, abs=1e-3)
    assert abs(found[:, :12].mean(axis=0)).max() < 1e-3
    like = ["--compensation", "cmvn", "--like", toy / "model"]
    cli("features", toy / "test" / "take 0.wav", "moved", "--format", "htk", *like)
    assert np.fromfile(next(Path("moved/feats").iterdir()), ">i2", 6)[5] == 9  # USER


def test_features_of_mixed_rates_need_one_rate(here):
    for rate in (16000, 44100):
        write_audio(f"in/{rate}.wav", speech_at(rate), rate)
    assert "give --rate, such as --rate 16000" in refused("features", "in", "out")
    cli("features", "in", "out", "--format", "npy", "--rate", 16000)
    a, b = map(np.load, Path("out/feats").iterdir())
    assert (a - b).std() < 0.1 * a.std()
    options = ["--frontend", "es201108", "--loss", "0.1"]
    assert "codebooks are for es201108 at 8000 Hz" in refused("features", "in", "dsr", *options)


@pytest.fixture(scope="module")
def long_recordings(toy):
    """The test set twice over: as segments of two long files, in no order, and as loose files."""
    loose, segments = [], []
    for name in ("first", "second"):
        parts, start = [], 0
        for number, row in enumerate(rows(toy / "test.jsonl")):
            parts.append(read_audio(toy / row["audio_filepath"])[0])
            loose.append(row | {"id": f"{name}{number}"})
            times = {"offset": start / 8000, "duration": len(parts[-1]) / 8000}
            segments.append(loose[-1] | times | {"audio_filepath": f"{name}.wav"})
            start += len(parts[-1])
        write_audio(toy / f"{name}.wav", np.concatenate(parts), 8000)
    order = np.random.default_rng(0).permutation(len(loose))
    pairs = (("segments", segments), ("loose", loose))
    return [write_rows(toy / f"{name}.jsonl", [own[i] for i in order]) for name, own in pairs]


@pytest.mark.parametrize(
    "command",
    [
        "features {} out -j 1",
        "features {} out -j 1 --compensation cmc --like MODEL",
        "asr decode MODEL {} -o out -j 1",
        "asr decode MODEL {} -o out -j 1 --compensation none",
        "asr train {} out",
    ],
)
def test_a_recording_is_decoded_once_in_any_order_of_segments(toy, long_recordings, here, command):
    def run(source):
        words = command.replace("MODEL", str(toy / "model")).format(source).split()
        cli(*words)
        made = Path("out").rename(source.stem)
        if made.is_dir():
            return sorted(re.split(rb"(?=(?:first|second)\d )", (made / "feats.ark").read_bytes()))
        return made.read_bytes() if "decode" in command else load_recogniser(made).topology

    with mock.patch.object(Audio, "open", autospec=True, side_effect=Audio.open) as opened:
        of_segments = run(long_recordings[0])
    names = [Path(call.args[0].path).name for call in opened.call_args_list]
    assert (names.count("first.wav"), names.count("second.wav")) == (1, 1)
    assert of_segments == run(long_recordings[1])


def test_a_recipe_notices_which_side_is_read(toy, here):
    x = read_audio(toy / "test" / "take 0.wav")[0]
    soundfile.write("call.wav", np.stack([x, 0 * x], 1), 8000)
    put("d/text", f"u {rows(toy / 'test.jsonl')[0]['text']}\n")
    put("d/wav.scp", "u call.wav\n")
    data = f'data = {{ train = ["{toy}/train.jsonl"], test = ["d"] }}'
    put("r.toml", f'version = 1\ntitle = "A"\n{data}\ntable = [{{ title = "B" }}]')
    found = []
    for side in "AB":
        put("d/reco2file_and_channel", f"u call {side}\n")
        assert "d: Read 1 utterance, 1 with text." in cli("experiment", "r.toml", "-o", "out").err
        with open("out/results.csv") as file:
            found += [float(row["wer"]) for row in csv.DictReader(file)]
    assert found[0] == 0 < found[1]
