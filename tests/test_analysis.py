"""What `wer` says besides the rate. The expected figures are counted by hand."""

import json

import jiwer
import numpy as np
import pytest
from whisper_normalizer.english import EnglishTextNormalizer

from tests.helpers import cli, make_corpus, put, refused, rows, write_rows
from tetrasim import write_audio


def scored(said, heard, *options):
    for name, texts in (("said", said), ("heard", heard)):
        put(name, "".join(f"u{number} {text}\n" for number, text in enumerate(texts)))
    return json.loads(cli("wer", "said", "heard", "--json", *options).out)


def test_whispers_normalisation_gives_what_jiwer_gives_with_it(here):
    said = ["unit twenty one is at the centre", "it's five hundred metres north", "um mister smith"]
    heard = ["Unit 21 is at the center.", "It is 500 meters south!", "Mr. Smyth [noise]"]
    plain = EnglishTextNormalizer()
    expected = 100 * jiwer.wer(list(map(plain, said)), list(map(plain, heard)))
    assert scored(said, heard, "--normalise", "whisper")["wer"] == pytest.approx(expected)
    assert expected == pytest.approx(100 * 2 / 13) and scored(said, heard)["wer"] > 50


@pytest.mark.parametrize(
    "terms",
    [
        "alpha one\nmayday\nbravo\n",
        "\ufeff# Call signs\r\n\r\nAlpha-One\r\n  MAYDAY \r\nbravo\r\nBravo",
    ],
)
def test_recall_and_precision_of_terms(terms, here):
    said = ["alpha one to bravo", "mayday mayday mayday", "all quiet"]
    heard = ["alpha won to bravo", "mayday may day mayday", "alpha one quiet"]
    found = scored(said, heard, "--terms", put("terms", terms))["terms"]
    assert (found["said"], found["recall"], found["heard"], found["precision"]) == (5, 60, 4, 75)
    assert found["missed"] == [["alpha one", 1], ["mayday", 1]]


def test_loops_are_reported_apart(here):
    said = ["go north", "stop here now", "one " * 14]
    found = scored(said, ["go " + "on and " * 10, "stop hear now", "one " * 15])
    assert found["loops"] == {
        "utterances": ["u0"], "errors": 20,
        "wer_without": pytest.approx(100 * 2 / 17),
        "capped_wer": pytest.approx(100 * 4 / 19),
    }  # fmt: skip
    assert "loops in u0: 20 errors" in cli("wer", "said", "heard").out


@pytest.mark.parametrize("speech", [[], [("c", "go")]])
def test_invented_words_are_counted_by_the_minute(speech, here):
    listed = [("a", ""), ("b", "[noise]"), *speech]
    for name, _ in listed:
        write_audio(f"{name}.wav", np.zeros(80000), 8000)
    put("m.jsonl", [{"id": f"{n}1", "audio_filepath": f"{n}.wav", "text": t} for n, t in listed])
    put("heard", "a1 Thank you for watching.\nb1\nc1 go\n")
    right, wrong = (["--no-speech"] * flag for flag in (not speech, bool(speech)))
    assert "--no-speech" in refused("wer", "m.jsonl", "heard", *wrong)
    found = json.loads(cli("wer", "m.jsonl", "heard", "--json", *right).out)
    assert found["invented"] == {"utterances": 2, "with_words": 1, "words": 4, "per_minute": 12}
    assert ("wer" in found) == bool(speech)
    assert (
        "4 words in 1 of 2 utterances without speech, 12.0 a minute"
        in cli("wer", "m.jsonl", "heard", *right).out
    )


@pytest.fixture
def transformed(here):
    """Twelve utterances of two words. Those with the lower half of the gains lose one of them."""
    files = sorted(make_corpus(here / "in", 12).rglob("*.wav"))
    listed = [
        {"audio_filepath": str(path), "id": f"u{i}", "text": "a <b>x</b>", "speaker": f"${i % 2}$"}
        for i, path in enumerate(files)
    ]
    put("c.toml", 'version = 1\nstage = [{ type = "level", gain_db = { uniform = [-20, 0] } }]')
    cli("corpus", write_rows(here / "m.jsonl", listed), "out", "-c", "c.toml", "-j", 1)
    gains = {row["id"]: row["drawn"]["level.gain_db"] for row in rows("out/manifest.jsonl")}
    middle = np.median(list(gains.values()))
    put("heard", "".join(f"{name} a{' x' * int(gain > middle)}\n" for name, gain in gains.items()))


@pytest.mark.parametrize("reference", ["out", "out/manifest.jsonl"])
def test_errors_are_broken_down_by_what_was_drawn(transformed, reference):
    options = ["--json", "--by", "level.gain_db", "--by", "speaker"]
    found = json.loads(cli("wer", reference, "heard", *options).out)["by"]
    assert [(g["utterances"], g["wer"]) for g in found["level.gain_db"]] == [
        (3, 50),
        (3, 50),
        (3, 0),
        (3, 0),
    ]
    assert [(g["value"], g["words"]) for g in found["speaker"]] == [("$0$", 12), ("$1$", 12)]
    assert sum(group["errors"] for group in found["speaker"]) == 6
    assert "level.gain_db" in refused("wer", reference, "heard", "--by", "gain")


def test_the_page_plays_the_worst_utterances_and_keeps_text_as_text(transformed, here):
    cli("wer", "out", "heard", "--by", "speaker", "--normalise", "none", "-o", "page.html")
    cli(
        "wer",
        "out",
        put("<i>.hyp", "u0 a < x y z\n"),
        "--by",
        "speaker",
        "--exact",
        "-o",
        "odd.html",
    )
    page, odd = ((here / name).read_text() for name in ("page.html", "odd.html"))
    assert (page.count("<audio"), page.count("<img"), page.count('"pair wrong"')) == (6, 1, 6)
    assert "<i>" not in odd and "<span>&lt;</span>" in odd
    assert "is also an input" in refused("wer", "out", "heard", "-o", "heard")
