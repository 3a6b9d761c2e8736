"""In a listing with segments, each is a transmission of its own."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import cli, db, pcm_of, put, rows, snr, speech_at, tone, tree
from tetrasim import Channel, load_channel, read_audio, transform_corpus, write_audio
from tetrasim.audio.samples import ArrayBlocks
from tetrasim.audio.tape import Tape
from tetrasim.corpus.listing import Segment
from tetrasim.corpus.transmissions import Sending

GAIN = Channel([{"type": "level", "gain_db": {"uniform": [-20, 0]}}])


def segments(count, every=1.5, duration=1.2):
    return [
        {"id": f"s{n}", "audio_filepath": "a.wav", "offset": n * every, "duration": duration}
        for n in range(count)
    ]


def made(listed, channel, name="out", **options):
    assert not transform_corpus(
        put(f"{name}.jsonl", listed), name, channel, jobs=1, **options
    ).failed
    return {row["id"]: row for row in rows(f"{name}/manifest.jsonl")}


def test_sixty_segments_give_sixty_draws_that_do_not_depend_on_each_other(here):
    write_audio("a.wav", x := np.tile(speech_at(16000), 9), 16000)
    found = made(segments(60), "tetra-field")
    assert len({row["drawn"]["codec.link.es_n0_db"] for row in found.values()}) == 60
    assert len(pcm_of("out/a.flac")) == len(x) // 2
    alone = load_channel("tetra-field").simulate(x[:19200], 16000, key="s7")
    assert found["s7"]["drawn"] == alone.drawn

    few = made(segments(60)[::-7], "tetra-field", "few")
    for name, row in few.items():
        assert row == found[name]
        inside = slice(round(8000 * row["offset"]) + 80, round(8000 * (row["offset"] + 1.2)))
        assert np.array_equal(pcm_of("few/a.flac")[inside], pcm_of("out/a.flac")[inside])


def test_each_row_has_its_own_losses_and_they_add_up(here):
    write_audio("a.wav", np.full(480000, 0.25), 8000)
    channel = Channel([{"type": "loss", "rate": {"uniform": [0, 0.5]}, "block_ms": 20}])
    found = made(segments(60, every=1, duration=1), channel, clean_targets=True)
    silent = (pcm_of("out/a.flac")[80::160] == 0).reshape(60, 50).sum(axis=1)
    for row, count in zip(found.values(), silent, strict=True):
        assert 0 <= row["events"]["loss.lost_frames"] - count <= 1  # it runs on for 8 ms
        assert np.diff(np.reshape(row["lost"], (-1, 2))).sum() == pytest.approx(count / 50)
    assert np.array_equal(pcm_of("out/a.clean.flac"), pcm_of("a.wav"))


def test_joins_do_not_click_and_pauses_are_covered_but_not_raised(here):
    write_audio("a.wav", tone(110, 30), 8000)
    made(segments(20, duration=1.2337), GAIN)
    y = read_audio("out/a.flac")[0]
    assert abs(np.diff(y)).max() < 1.2 * abs(np.diff(tone(110))).max()

    x = np.random.default_rng(0).normal(0, 0.003, 8000 * 200)
    x[:8000] += speech_at(8000)[8000:16000]
    write_audio("a.wav", x, 8000)
    made(segments(1), Channel([{"type": "level", "target_db": -20}]), "level")
    assert db(read_audio("level/a.flac")[0][16000:]) == pytest.approx(db(x[16000:]), abs=0.1)
    made(segments(1), Channel([{"type": "noise", "kind": "hiss", "level_db": -30}]), "hiss")
    each_second = read_audio("hiss/a.flac")[0].reshape(-1, 8000).std(axis=1)
    assert each_second.min() > 0.03


def test_overlapping_segments_share_a_transmission_and_touching_ones_do_not(here):
    write_audio("a.wav", tone(300, 6), 8000)
    spans = {"a": (0, 2), "b": (1.5, 1), "c": (2.4, 0.61), "d": (3, 1), "e": (3.2, 0.2)}
    listed = [
        {"id": name, "audio_filepath": "a.wav", "offset": offset, "duration": duration}
        for name, (offset, duration) in spans.items()
    ]
    found = made(listed[::-1], GAIN)
    assert [found[name]["transmission"] for name in spans] == list("aaadd")
    y = read_audio("out/a.flac")[0]
    for name, part in (("c", y[19200:24000]), ("e", y[25600:27200])):
        assert db(part) - db(tone(300)) == pytest.approx(
            found[name]["drawn"]["level.gain_db"], abs=0.05
        )


def test_the_supervisions_of_a_cut_are_transmissions_with_their_own_speakers(here):
    write_audio("a.wav", tone(300, 5), 8000)
    recording = {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}
    said = [
        {"id": f"s{n}", "start": n, "duration": 0.9, "speaker": who} for n, who in enumerate("aba")
    ]
    cut = {"id": "c", "start": 1, "duration": 4, "recording": recording, "supervisions": said}
    (row,) = made([cut], GAIN.per_radio()).values()
    gains = [each["drawn"]["level.gain_db"] for each in row["transmissions"]]
    y = read_audio("out/audio/r.flac")[0]
    found = [db(y[8000 * n + 800 :][:4000]) - db(tone(300)) for n in (1, 2, 3)]
    assert found == pytest.approx(gains, abs=0.05) and len(set(gains)) == 3


def test_after_an_edit_of_the_segments_a_resumed_run_equals_a_fresh_one(here):
    for name in ("a.wav", "b.wav"):
        write_audio(name, speech_at(8000), 8000)
    others = [row | {"id": f"b{row['id']}", "audio_filepath": "b.wav"} for row in segments(5)]
    mixed = [row for pair in zip(segments(5), others, strict=True) for row in pair]
    made(mixed, GAIN)
    mixed[4]["duration"] = 0.5
    made(mixed, GAIN)
    cli("corpus", "out.jsonl", "fresh", "-c", put("g.toml", TOML))
    assert tree(here / "out") == tree(here / "fresh")
    made(sorted(mixed, key=lambda row: row["audio_filepath"]), GAIN, "sorted")
    assert (here / "sorted/a.flac").read_bytes() == (here / "out/a.flac").read_bytes()


TOML = 'version = 1\n[[stage]]\ntype = "level"\ngain_db = { uniform = [-20, 0] }\n'


def test_memory_follows_the_longest_transmission(here):
    with soundfile.SoundFile("a.wav", "w", 8000, 1) as file:
        for _ in range(120):
            file.write(np.tile(tone(300), 60))
    made(segments(2), GAIN, "warm")
    tracemalloc.start()
    made(segments(100, every=50, duration=5), GAIN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the samples are 230 MB


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.floats(0, 2.2), st.floats(0, 1)), min_size=1, max_size=8),
    st.sampled_from([8000, 11025, 44100]),
    st.sampled_from([8000, 16000, 22050]),
)
def test_any_segments_keep_length_and_timing(spans, rate, new_rate):
    x, channel = tone(220, 2.003, rate), Channel([{"type": "resample", "rate": new_rate}])
    own = [Segment(f"{n}", f"{n}", a, a + b, None) for n, (a, b) in enumerate(spans)]
    y = np.concatenate(list(Sending(channel, 0, 0, False).blocks(ArrayBlocks(x, rate), "r", own)))
    whole = channel(x, rate)
    assert len(y) == len(whole) and snr(whole, y) > 24


@given(
    st.lists(st.integers(0, 9), max_size=9),
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 30))),
)
def test_a_tape_gives_what_slices_would(sizes, steps):
    x = np.arange(sum(sizes), dtype=np.float32)
    tape, start = Tape(np.split(x, np.cumsum(sizes, dtype=int))), 0
    for ahead, count in steps:
        start += ahead
        assert np.array_equal(tape.take(start, start + count), x[start : start + count])
