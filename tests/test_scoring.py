"""`tetrasim wer`: its formats, its words and its intervals."""

import json
import random
import re
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers import cli, put, put_tones, refused
from tetrasim import score
from tetrasim.asr.words import words_of

pytestmark = pytest.mark.usefixtures("here")


def scored(*arguments):
    return json.loads(cli("wer", *arguments, "--json").out)


def counts(*arguments):
    result = scored(*arguments)
    return tuple(result[key] for key in ("words", "substitutions", "deletions", "insertions"))


def by_id(first, second):
    return {
        "text": f"c1 {first}\nc2 {second}\n",
        "windows.txt": f"\ufeffc2\t{second.upper()}.\r\n\r\n\ufeffc1\t{first}\r\n",
        "a.trn": f";; a comment\n<s> {first} </s> (c1 -512)\n{second} (c2)\n",
        "trn": f"{first} (c1)\n{second} (c2)\n",
        "a.stm": f"c1 1 ann 0.00 2.10 <o,f0> {first}\nc2 1 ben 0.00 1.90 {second}\n",
        "stm": f"c1 1 ann 0.00 2.10 {first}\nc2 1 ben 0.00 1.90 {second}\n",
        "ctm": "".join(
            f"{name} 1 {n / 4:.2f} 0.2 {word} 0.9\n"
            for name, text in (("c1", first), ("c2", second))
            for n, word in enumerate(text.split())
        ),
        "a.jsonl": [{"id": "c1", "text": first}, {"ID": "c2", "Text": second}],
        "a.json": json.dumps([{"id": "c1", "text": first}, {"id": "c2", "text": second}], indent=1),
        "a.csv": f"Results\nid;text\nc1;{first}\nc2;{second}\n",
        "a.tsv": f"id\ttext\nc1\t{first}\nc2\t{second}\n",
    }


REFERENCES = by_id("unit four is clear", "send two more crews")
HYPOTHESES = by_id("unit for is clear now", "send more crews")


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("hypothesis", HYPOTHESES)
def test_every_format_with_every_other(reference, hypothesis):
    files = (
        put(f"r/{reference}", REFERENCES[reference]),
        put(f"h/{hypothesis}", HYPOTHESES[hypothesis]),
    )
    assert counts(*files) == (8, 1, 1, 1)


PARTS = [(0.0, 1.2, "Unit for"), (1.2, 3.0, "is clear, now.")]
OF_ONE_RECORDING = {
    "c1.srt": "1\n00:00:00,000 --> 00:00:01,200\n<i>Unit</i>\nfor\n\n"
    "2\n00:00:01,200 --> 00:00:03,000\n{\\an8}is clear, now. [static]\n",
    "c1.vtt": "WEBVTT\nKind: captions\n\nNOTE made\nby hand\n\nfirst\n00:00.000 --> 00:01.200 line:0\n"
    "<v Ann>Unit for\n\n00:01.200 --> 00:03.000\nis&nbsp;clear, now.\n",
    "c1.json": json.dumps(
        {"text": "", "segments": [{"id": 0, "start": a, "end": b, "text": t} for a, b, t in PARTS]}
    ),
    "cpp/c1.json": json.dumps(
        {
            "transcription": [
                {"offsets": {"from": 1000 * a, "to": 1000 * b}, "text": t} for a, b, t in PARTS
            ]
        }
    ),
    "api/c1.json": '{"text": "Unit for is clear, now."}',
}


@pytest.mark.parametrize("name", OF_ONE_RECORDING)
def test_a_recordings_own_file_is_matched_by_its_name(name):
    heard = put(name, OF_ONE_RECORDING[name])
    put_tones("clips/c1.wav", 400)
    segments = [
        {"audio_filepath": "clips/c1.wav", "offset": at, "duration": 1, "text": text}
        for at, text in ((2, "clear"), (0, "unit four is"))
    ]
    references = (
        put("text", "c1 unit four is clear\n"),
        put("r.stm", "C1 A s 0 2.0 unit four is\nC1 A s 2 3 clear\n"),
        put("m.jsonl", segments),
        put("said.srt", "1\n00:00:00,000 --> 00:00:03,000\nunit four is clear\n"),
    )
    assert [counts(reference, heard) for reference in references] == [(4, 1, 0, 1)] * 4


def test_whispers_files_of_several_recordings_are_one_hypothesis():
    put("text", REFERENCES["text"])
    for name, text in (("c1", "Unit for is clear now"), ("c2", "Send more crews.")):
        put(f"out/{name}.json", json.dumps({"text": text, "language": "en"}))
        put(f"out/{name}.txt", text)
    assert counts("text", "out") == counts("text", "out/c1.json", "out/c2.json") == (8, 1, 1, 1)
    assert scored("text", "out/c1.json")["missing"] == ["c2"]


def test_plain_lines_are_recognised_or_asked_about():
    put("ref.txt", "unit four is clear\n\nsend two more crews\n")
    put("hyp.txt", "unit for is clear\nuh\nsend more crews\n\n")
    assert "line 1: is 'unit' an id or a word? Give --format" in refused(
        "wer", "ref.txt", "hyp.txt"
    )
    assert counts("ref.txt", "hyp.txt", "--format", "lines") == (8, 1, 1, 1)
    put("short.txt", "unit four is clear\nsend two more crews\n")
    assert "has 2 lines, but ref.txt has 3" in refused(
        "wer", "ref.txt", "short.txt", "--format", "lines"
    )
    put("twice.txt", "unit one\nunit two\n")
    assert counts("twice.txt", put("heard.txt", "a one\nunit two\n")) == (4, 1, 0, 0)
    assert "no ids" in refused("wer", put("text", "u1 a\n"), "twice.txt")


def test_kaldis_text_is_not_taken_for_another_format():
    for text in ("u1 10 4 2 1\nu2 9 1 1 4\n", "u1 yes (laughs)\nu2 no (coughs)\n"):
        assert scored(put("ref", text), put("hyp", text))["words"] == len(text.split()) - 2
    assert "line 1: is 'Results'" in refused("wer", "ref", put("hyp", "Results\nu1 yes\nu2 no\n"))
    assert "line 3: trn has" in refused("wer", put("r", "a (u1)\nb (u2)\nc\n"), "ref")


@pytest.mark.parametrize(
    ("listed", "cause", "column"),
    [
        ([{"pred_text_mine": "b"}], "text or pred_text_mine could be", "pred_text_mine"),
        ([{"mine": "b c"}], "text or mine could be", "mine"),
        ([{"pred_text": "b", "hyp": "a"}], "pred_text or hyp could be", "pred_text"),
        (
            [{"pred_text": "b"}, {"id": "u2"}],
            "line 2: needs id or audio_filepath, and pred_text",
            "",
        ),
        ([{"audio_filepath": "a.wav", "drawn": {}}], "holds no hypotheses", ""),
    ],
)
def test_a_reference_is_never_scored_against_itself(listed, cause, column):
    put("text", "u1 a\n")
    put("hyp.jsonl", [{"id": "u1", "text": "a"} | row for row in listed])
    assert cause in refused("wer", "text", "hyp.jsonl")
    if column:
        assert scored("text", "hyp.jsonl", "--column", f"hyp={column}")["wer"] >= 100


def test_nemos_output_holds_both_sides_but_a_corpus_does_not():
    put(
        "m.json", [{"audio_filepath": "a.wav", "text": "a b", "pred_text": t} for t in ("a b", "a")]
    )
    assert counts("m.json", "m.json") == (4, 0, 1, 0)
    put("d/wav.scp", "u1 a.wav\n")
    put("d/text", "u1 a\n")
    assert "holds no hypotheses" in refused("wer", "d", "d")
    assert "is the reference" in cli("wer", "d", "d/text").err


@pytest.mark.parametrize(
    ("said", "heard"),
    [
        ("हाँ ठीक है", "हाँ ठीक है।"),
        ("نعم حسنا", "نعم، حسنا؟\u200f"),
        ("yes over two one", "\u2018Yes\u2019 — (over), two-one…"),
        ("don't go", "DON\u2019T GO"),
        ("straße οδός", "STRASSE ΟΔΌΣ"),
        ("café ok", "cafe\u0301 \uff2f\uff2b"),
        ("\u0131ş\u0131k iki", "IŞIK İKİ"),
        ("us unit", "U.S. unit"),
        ("go [noise] now <unk>", "go now [people talking]"),
    ],
)
def test_case_and_punctuation_are_no_errors_in_any_script(said, heard):
    assert score({"u": said}, {"u": heard}).errors == 0
    assert score({"u": said}, {"u": heard}, exact=True).errors > 0 or "[" in said


@pytest.mark.parametrize(("said", "heard"), [("we're", "were"), ("3.5", "35"), ("है", "हे")])
def test_what_belongs_to_a_word_still_counts(said, heard):
    assert score({"u": said}, {"u": heard}).wer == 100


def test_all_of_unicodes_punctuation_is_ignored():
    marks = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c)[0] == "P"]
    assert [mark for mark in marks if words_of(f"{mark}a b{mark}") not in (["a", "b"], [])] == []


def test_chinese_is_counted_in_characters():
    files = put("ref", "u1 四号车已经到达\n"), put("hyp", "u1 四号车已经到大。\n")
    assert "--unit char" in refused("wer", *files)
    assert counts(*files, "--unit", "char") == (7, 1, 0, 0)
    assert (
        "CER 14.29 % (one utterance gives no interval)" in cli("wer", *files, "--unit", "char").out
    )
    assert score({"u": "四号 车 已经 到达"}, {"u": "四号 车 已经 到大"}).wer == 25


def test_alternatives_and_optional_words():
    put("ref.trn", "i { um / uh / @ } am {ok/all right} (S1-1)\n(uh) go (now) (s1-2)\n")
    assert counts("ref.trn", put("text", "s1-1 I am all right.\nS1-2 go now\n")) == (7, 0, 0, 0)
    assert "a { is not closed" in refused("wer", put("bad.trn", "{ a / b (s1-1)\n"), "text")


def sclite(*arguments):
    program = ["sctk", "sclite"] if shutil.which("sctk") else [shutil.which("sclite")]
    if not all(program):
        pytest.skip("needs NIST's sclite")
    table = subprocess.check_output([*program, *arguments, "-D", "-o", "rsum", "stdout"], text=True)
    _, words, _, *errors, _, _ = map(int, re.findall(r"\d+", re.search(r"\| Sum .*", table)[0]))
    return words, *errors


def marked_text(rng, depth=0, empty="@"):
    parts = []
    for _ in range(rng.randint(depth > 0, 2 if depth else 8)):
        word, kind = rng.choice(["a", "B", "c-d", "e's", "f-"]), rng.random()
        options = (rng.choice([empty, marked_text(rng, depth + 1, empty)]) for _ in range(2))
        is_plain = kind < 0.85 or depth > 1
        parts.append(
            (word if kind < 0.7 else f"({word})") if is_plain else f"{{ {' / '.join(options)} }}"
        )
    return " ".join(parts)


@pytest.mark.parametrize(("empty", "slack"), [("g", 0), ("@", 4)])
def test_trn_is_scored_as_by_sclite(empty, slack):
    """sclite gives @ a cost of 0.001 in floats, whose rounding then settles some ties."""
    rng = random.Random(0)
    for name in ("ref.trn", "hyp.trn"):
        put(name, "".join(f"{marked_text(rng, 0, empty)} (s-{n})\n" for n in range(300)))
    expected = sclite("-r", "ref.trn", "-h", "hyp.trn", "-i", "spu_id")
    assert counts("ref.trn", "hyp.trn") == pytest.approx(expected, abs=slack)


def test_a_ctm_is_divided_among_segments_as_by_sclite():
    rng, segments, words = random.Random(0), [], []
    for track in ("c1 A", "c1 B", "c2 A"):
        for start in range(1, 60, 3):
            text = "IGNORE_TIME_SEGMENT_IN_SCORING" if start % 7 == 0 else marked_text(rng)
            segments.append(f"{track} s {start} {start + 2} {text}\n")
        words += [f"{track} {n * 0.61:.2f} 0.31 {rng.choice('ab')}\n" for n in range(105)]
    put("ref.stm", "".join(segments))
    put("hyp.ctm", "".join(words))
    assert counts("ref.stm", "hyp.ctm") == sclite("-r", "ref.stm", "stm", "-h", "hyp.ctm", "ctm")


SENTENCE = st.lists(st.sampled_from(["a", "b", "c", "dd"]), max_size=9).map(" ".join)


@given(SENTENCE.filter(bool), SENTENCE)
def test_other_formats_are_scored_as_by_jiwer(said, heard):
    jiwer = pytest.importorskip("jiwer")
    theirs = jiwer.process_words(said, heard)
    expected = [theirs.substitutions, theirs.deletions, theirs.insertions]
    assert score({"u": said}, {"u": heard}).counts[0, 1:].tolist() == expected


def test_an_insertion_in_an_empty_reference_counts():
    assert counts(put("ref", "u1 a b\nu2\n"), put("hyp", "u2 x\nu1 a b\n")) == (2, 0, 0, 1)


def test_wer_reports_what_is_missing_and_compares():
    put("ref", "u1 a b c\nu2 d e\nu3 f\n")
    shown = cli("wer", "ref", put("hyp", "u1 a x c y\nu3 f\nu9 z\n"), "ref").out
    for part in (
        "WER 66.67",
        "1 substitution, 2 deletions, 1 insertion",
        "1 missing, counted as deletions: u2",
        "ignored: u9",
        "b > x (1)",
        ": -66.67",
    ):
        assert part in shown
    assert "none of its ids" in refused("wer", "ref", put("other", "v1 a\n"))


def test_intervals_are_binomial_for_independent_errors_and_wider_for_bad_speakers():
    said = {str(i): "a" for i in range(1000)}
    heard = {name: "ab"[int(name) < 200] for name in said}
    assert score(said, heard).interval() == pytest.approx((17.5, 22.5), abs=0.3)
    assert np.ptp(score(said, heard, {name: int(name) // 100 for name in said}).interval()) > 40


def test_copies_do_not_narrow_the_interval():
    def interval(suffixes, own_speakers):
        said = {f"u{n}{suffix}": "a" for n in range(60) for suffix in suffixes}
        heard = {name: "ab"[int(name[1:].partition("-")[0]) < 20] for name in said}
        return score(said, heard, {name: name for name in said if own_speakers}).interval()

    for own_speakers in (False, True):
        assert interval([f"-copy{n}" for n in range(10)], own_speakers) == interval([""], False)


PIECES = [
    "a",
    " ",
    "\n",
    "(",
    ")",
    "{",
    "}",
    "/",
    "@",
    ";",
    "1",
    "0.5",
    "-->",
    "0:01",
    '"',
    ",",
    "id",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(PIECES), max_size=24).map("".join),
    st.sampled_from(["", ".trn", ".stm", ".ctm", ".srt", ".json", ".csv"]),
)
def test_any_text_is_refused_or_equals_itself(text, suffix):
    finished = cli("wer", put(f"a{suffix}", text), f"a{suffix}", "--json", status=(0, 1))
    assert finished.status or json.loads(finished.out)["wer"] == 0
