"""Logs of traffic. The corpus is a language of tones, so that each word can be found in the audio."""

import collections
import itertools
import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, db, pitches, put, refused, rows, stage, tone, tree
from tetrasim import Channel, TetrasimError, read_audio, write_audio
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Word
from tetrasim.traffic.talk import Piece, Speech

BARE = "version = 1\nsignal = []\nrecorder = []\n"
WORD, STEP = 0.3, 0.4  # seconds


def sung(count=12, words=30):
    """m.jsonl and words.ctm, in which the word ``700,`` is a tone of 700 Hz."""
    rng, listed, timed = np.random.default_rng(0), [], []
    for number in range(count):
        said = (100 * rng.integers(4, 30, words)).tolist()
        x = np.concatenate([np.pad(tone(hz, WORD, 16000), 800) for hz in said])
        write_audio(f"in/u{number}.flac", x, 16000)
        text = " ".join(f"{hz}," for hz in said)
        listed.append(
            {"audio_filepath": f"in/u{number}.flac", "text": text, "speaker": f"s {number % 4}"}
        )
        timed += [f"u{number} 1 {0.05 + n * STEP:.2f} {WORD} {hz}\n" for n, hz in enumerate(said)]
    put("words.ctm", "".join(timed) + "u0 1 0 0.05 SIL\n")
    put("m.jsonl", listed)
    return listed


def clean_logs(*options, settings="", name="out"):
    put("t.toml", BARE + settings)
    cli(
        "traffic",
        "m.jsonl",
        name,
        "-c",
        "narrowband",
        "--settings",
        "t.toml",
        "--length",
        60,
        *options,
    )
    return rows(f"{name}/manifest.jsonl")


def whole_words(row, folder="out"):
    """The tones that last a whole word in the row's stretch of its log."""
    x, rate = read_audio(f"{folder}/{row['audio_filepath']}")
    x = x[round(row["offset"] * rate) :][: round(row["duration"] * rate)]
    loud = np.convolve(abs(x) > 0.05, np.ones(17), "same") > 0
    edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2)
    return [f"{pitches(x[a:b], rate)[0]}," for a, b in edges if b - a > (WORD - 0.002) * rate]


def test_without_word_times_each_utterance_is_one_whole_turn(here):
    listed = sung()
    spoken = [row for row in clean_logs() if row["sources"]]
    assert sorted(row["text"] for row in spoken) == sorted(row["text"] for row in listed)
    for row in spoken:
        assert whole_words(row) == row["text"].split()
    lengths = [soundfile.info(path).duration for path in sorted(here.glob("out/*.flac"))]
    assert set(lengths[:-1]) == {60} and lengths[-1] <= 60


def test_turns_are_cut_between_words_and_a_late_key_removes_those_that_it_cuts(here):
    listed = sung()
    found = clean_logs(
        "--words", "words.ctm", settings="late_share = 0.5\nlate_s = {uniform = [0.05, 0.9]}"
    )
    by_source = collections.defaultdict(list)
    for row in found:
        assert whole_words(row) == row["text"].split()
        assert (
            row["keyed"][0]
            <= row["offset"]
            < row["offset"] + row["duration"]
            <= row["keyed"][1] + 1e-6
        )
        for source in row["sources"]:
            by_source[source] += f"{row['cut_words']} {row['text']}".split()
    assert by_source == {row["audio_filepath"]: row["text"].split() for row in listed}
    assert {len(row["cut_words"].split()) for row in found} == {0, 1, 2, 3}
    assert 2 < np.median([row["duration"] for row in found if row["sources"]]) < 7
    assert any(not row["sources"] for row in found)


def test_word_times_may_be_by_id_or_in_lhotses_alignments(here):
    (row,) = sung(1)
    expected = [r["text"] for r in clean_logs("--words", "words.ctm", settings="late_share = 0")]
    x, rate = read_audio("in/u0.flac")
    write_audio("long.flac", np.pad(x, (5 * rate, rate)), rate)
    put("m.jsonl", [row | {"audio_filepath": "long.flac", "offset": 5, "duration": 12, "id": "u0"}])
    by_id = clean_logs("--words", "words.ctm", settings="late_share = 0", name="by-id")

    items = [[word, 5.05 + n * STEP, WORD] for n, word in enumerate(row["text"].split())]
    said = {
        "id": "u",
        "start": 0,
        "text": row["text"],
        "alignment": {"word": [["", 5, 0.05], *items]},
    }
    recording = {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "long.flac"}]}
    put(
        "m.jsonl",
        [{"id": "c", "start": 5, "duration": 12, "recording": recording, "supervisions": [said]}],
    )
    aligned = clean_logs(settings="late_share = 0", name="aligned")
    for name, found in (("by-id", by_id), ("aligned", aligned)):
        assert [r["text"] for r in found] == [" ".join(whole_words(r, name)) for r in found]
        assert (
            len(found) > 2
            and " ".join(r["text"] for r in found).split() == " ".join(expected).split()
        )


def test_times_that_do_not_match_the_text_cut_nothing(here):
    listed = sung(2)
    put("m.jsonl", [listed[0], listed[1] | {"text": "something else"}])
    shown = cli("traffic", "m.jsonl", "out", "--words", "words.ctm", "-c", "narrowband").err
    assert "Kept whole, for lack of word times that match the text: in/u1.flac" in shown
    assert [r["duration"] for r in rows("out/manifest.jsonl") if r["text"] == "something else"] == [
        12
    ]
    assert "has the words of no utterance" in refused(
        "traffic", "m.jsonl", "new", "--words", put("other.ctm", "x 1 0 1 a\n")
    )


def test_talkers_keep_their_radio_while_surroundings_and_links_vary(here):
    sung(24, words=3)
    cli("traffic", "m.jsonl", "out", "--length", 30)
    found = rows("out/manifest.jsonl")
    for name, count in {"compressor.ratio": 4, "codec.link.es_n0_db": len(found)}.items():
        assert len({row["drawn"][name] for row in found}) == count
    assert len({(row["speaker"], row["drawn"]["hiss.level_db"]) for row in found}) == 4
    assert len({row["drawn"]["level.target_db"] for row in found}) == len(found)
    assert all(
        a["keyed"][1] < b["keyed"][0] or a["id"][:9] != b["id"][:9]
        for a, b in itertools.pairwise(found)
    )

    row = next(r for r in found if "signal.end-tone.hz" in r["drawn"])
    x, rate = read_audio(f"out/{row['audio_filepath']}")
    start, end = (
        row["keyed"][0] + row["events"][f"signal.end-tone.{e}_s"] for e in ("start", "end")
    )
    assert start > row["offset"] + row["duration"]
    spectrum = abs(np.fft.rfft(x[round(start * rate) : round(end * rate)], rate))
    assert spectrum[500:].argmax() + 500 == pytest.approx(
        row["drawn"]["signal.end-tone.hz"], abs=10
    )
    assert db(x[:800]) == pytest.approx(row["drawn"]["recorder.line.level_db"], abs=2)


def test_jobs_shards_order_and_resuming_give_the_same_bytes(here):
    listed = sung(12, words=8)

    def made(name, *options):
        cli(
            "traffic",
            "m.jsonl",
            name,
            "--length",
            20,
            "--words",
            "words.ctm",
            "--copies",
            2,
            *options,
        )
        return {path: data for path, data in tree(here / name).items() if "cuts" not in path}

    expected = made("one", "-j", 1)
    put("m.jsonl", listed[::-1])
    made("shards", "--shard", "1/2")
    assert not (here / "shards/manifest.jsonl").exists()
    assert made("shards", "--shard", "2/2") == made("two", "-j", 2) == expected

    write_audio("in/u3.flac", read_audio("in/u3.flac")[0] / 2, 16000)
    put("m.jsonl", listed[:7])
    assert made("one") == made("fresh") != expected
    assert (
        "Wrote 0 logs"
        in cli(
            "traffic", "m.jsonl", "one", "--length", 20, "--words", "words.ctm", "--copies", 2
        ).out
    )
    assert "another length" in refused("traffic", "m.jsonl", "one", "--copies", 2)
    assert "another command" in refused("corpus", "m.jsonl", "one")


def test_bad_audio_is_named_and_the_rest_of_its_log_goes_on(here):
    listed = sung(4, words=3)
    gone = {"audio_filepath": "gone.wav", "text": "a"}
    late = listed[0] | {"id": "late", "offset": 50, "duration": 1}
    put("m.jsonl", [*listed, gone, gone | {"offset": 0, "duration": 1, "id": "part"}, late])
    assert "3 failed" in cli("traffic", "m.jsonl", "out", "-c", "narrowband", status=1).err
    assert {row["id"] for row in rows("out/failures.jsonl")} == {"gone.wav", "part", "late"}
    assert sum(bool(row["text"]) for row in rows("out/manifest.jsonl")) == 4


def test_windows_hold_whole_turns_with_their_time_stamps(here):
    sung()
    found = clean_logs("--words", "words.ctm")
    windows = rows("out/whisper/windows.jsonl")
    assert (
        " ".join(w["text"] for w in windows).split() == " ".join(r["text"] for r in found).split()
    )
    for window in windows:
        assert window["duration"] <= 30
        assert whole_words(window, "out/whisper") == window["text"].split()
        for segment in window["segments"]:
            start, end, text = segment["start"], segment["end"], segment["text"]
            part = window | {"offset": window["offset"] + start, "duration": end - start}
            assert whole_words(part, "out/whisper") == text.split()
            assert f"<|{start:.2f}|> {text}<|{end:.2f}|>" in window["timestamped"]


def test_speech_without_text_is_not_passed_off_as_silence(here):
    listed = sung(6, words=3)
    put("m.jsonl", [listed[0] | {"text": ""}, *listed[1:]])
    clean_logs()
    assert (here / "out/turns.stm").read_text().count("IGNORE_TIME_SEGMENT_IN_SCORING") == 1
    windows = rows("out/whisper/windows.jsonl")
    assert all(whole_words(window, "out/whisper") == window["text"].split() for window in windows)
    assert sum(len(window["segments"]) for window in windows) == 5


def test_the_cuts_of_logs_are_a_source_with_the_same_turns(here):
    sung(4)
    first = clean_logs("--words", "words.ctm", settings="late_share = 0")
    put("t.toml", BARE + "late_share = 0\nturn_s = 60")
    shown = cli("traffic", "out/lhotse", "again", "-c", "narrowband", "--settings", "t.toml").out
    again = [row for row in rows("again/manifest.jsonl") if row["text"]]
    assert f"{len(again)} utterances had word times" in shown
    assert {(r["speaker"], r["text"]) for r in again} == {
        (r["speaker"], r["text"]) for r in first if r["text"]
    }
    assert all(whole_words(row, "again") == row["text"].split() for row in again)


def test_single_words_can_be_joined_into_turns(here):
    listed = sung(40, words=1)
    spoken = [row for row in clean_logs(settings="join_words = true") if row["sources"]]
    assert sorted(s for row in spoken for s in row["sources"]) == sorted(
        r["audio_filepath"] for r in listed
    )
    assert len(spoken) < 15 and all(whole_words(row) == row["text"].split() for row in spoken)


@pytest.mark.skipif(not shutil.which("sctk"), reason="sclite is not installed")
def test_sclite_scores_a_log_by_its_stm(here):
    sung(4)
    found = clean_logs("--words", "words.ctm")
    lines = [
        f"{row['id'][:9]} 1 {row['offset'] + 0.01 + n * 0.01:.2f} 0.01 {word}\n"
        for row in found
        for n, word in enumerate(row["text"].split()[1:])
    ]
    put("h.ctm", "".join(lines))
    command = [
        "sctk",
        "sclite",
        "-r",
        "out/turns.stm",
        "stm",
        "-h",
        "h.ctm",
        "ctm",
        "-o",
        "rsum",
        "stdout",
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    total = next(line for line in shown.splitlines() if "Sum" in line).replace("|", " ").split()
    spoken = sum(bool(row["text"]) for row in found)
    assert list(map(int, total[2:7])) == [len(lines) + spoken, len(lines), 0, spoken, 0]
    assert json.loads(cli("wer", "out", "h.ctm", "--json").out)["deletions"] == spoken


def test_the_page_plays_each_turn_and_keeps_text_as_text(here):
    put("m.jsonl", [row | {"text": "<b>$x$", "speaker": "<i>"} for row in sung(3, words=3)])
    found = clean_logs()
    cli("inspect", "out/log-00000.flac", "-o", "p.html")
    page = (here / "p.html").read_text()
    assert page.count("<audio") == len(found) and "&lt;b&gt;$x$" in page and "<i>" not in page


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ("pause = 1", "", "unknown field 'pause'"),
        ("lead_s = { uniform = [-1, 1] }", "", "lead_s"),
        ("recorder = 'mp3'", "", "[[recorder]]"),
        ("[[signal]]\ntype = 'push-to-talk'", "", "would cut words"),
        ("", "--length 1e9", "--length"),
        ("", "--length nan", "--length"),
    ],
)
def test_bad_settings_are_refused(settings, options, cause, here):
    sung(1, words=1)
    put("t.toml", f"version = 1\n{settings}")
    assert cause in refused("traffic", "m.jsonl", "out", "--settings", "t.toml", *options.split())


def test_the_settings_that_are_shown_are_the_defaults(here):
    sung(3, words=3)
    cli(
        "traffic",
        "m.jsonl",
        "a",
        "--settings",
        put("t.toml", cli("traffic", "--show-settings").out),
    )
    cli("traffic", "m.jsonl", "b")
    assert (here / "a/log-00000.flac").read_bytes() == (here / "b/log-00000.flac").read_bytes()


@given(
    st.lists(st.tuples(st.floats(0, 1), st.floats(0.01, 1)), min_size=1, max_size=40),
    st.floats(0.1, 9),
)
def test_cutting_keeps_every_word_whole(steps, seconds):
    times = np.cumsum(np.ravel(steps)).round(3).reshape(-1, 2).tolist()
    words = [Word(f"w{n}", *span) for n, span in enumerate(times)]
    rest, kept, reached = Speech("", [Piece("u", Audio("a", duration=times[-1][1]))], words), [], 0
    while rest:
        turn, rest = rest.cut(seconds)
        (piece,) = turn.pieces
        assert reached - 1e-5 <= piece.start <= turn.words[0].start + 1e-5
        assert (reached := piece.start + piece.seconds) >= turn.words[-1].end - 1e-5
        kept += turn.words
    assert kept == words


@pytest.mark.parametrize(("at", "start"), [("start", 0.1), ("end", 0.7), ("random", None)])
def test_a_sound_is_put_where_its_events_say(at, start):
    channel = stage("sound", hz=[500, 900], duration_ms=100, level_db=-20, at=at, offset_ms=100)
    starts = set()
    for key in "abc":
        y, _, _, events = channel.simulate(np.zeros(8000), 8000, key=key)
        first, last = (round(8000 * events[f"sound.{edge}_s"]) for edge in ("start", "end"))
        assert (
            last - first == 1600
            and 800 <= first <= 5600
            and not (y[:first].any() or y[last:].any())
        )
        assert [pitches(half, 8000) for half in np.split(y[first:last], 2)] == [[500], [900]]
        assert db(y[first:last]) == pytest.approx(-20, abs=0.2)
        starts.add(first / 8000)
    assert starts == {start} if start else len(starts) == 3


def test_a_recorded_sound_keeps_its_level_and_is_cut_to_fit(here):
    write_audio("beep.wav", beep := tone(700, 0.5), 8000)
    channel = stage("sound", file="beep.wav", at="end")
    assert channel(np.zeros(8000), 8000)[4000:] == pytest.approx(beep, abs=1e-4)
    assert channel(np.zeros(900), 8000) == pytest.approx(beep[-900:], abs=1e-4)
    with pytest.raises(TetrasimError, match="cannot hold a tone"):
        Channel([{"type": "sound", "hz": 5000}])(np.zeros(900), 8000)
