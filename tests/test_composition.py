import collections
import pickle

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import (
    DEMO,
    cli,
    db,
    lag,
    make_corpus,
    pcm_of,
    put,
    put_tones,
    refused,
    rows,
    snr,
    speech_at,
    stage,
    tone,
    tree,
)
from tetrasim import Channel, TetrasimError, load_channel, read_audio
from tetrasim.audio.samples import to_pcm
from tetrasim.errors import AudioError, ChannelError

X = tone(300, 0.1)
HEAD = "version = 1\n"
MIXTURE = """version = 1
[[stage]]
type = "one-of"
label = "condition"
option = [
    { label = "clean", weight = 3 },
    { label = "radio", weight = 4, channel = "tetra-field" },
    { label = "phone", weight = 3, stage = [{ type = "codec", name = "g711-alaw" }] },
]
"""


def gain(db, **fields):
    return {"type": "level", "gain_db": db, **fields}


def gain_db(channel, **seeds):
    return round(db(channel(X, 8000, **seeds)) - db(X), 2)


def put_channel(name, *stages):
    return put(name, HEAD + "".join(f"[[stage]]\n{text}\n" for text in stages))


def include(name, more=""):
    return f'type = "include"\nchannel = "{name}"\n{more}'


def test_an_included_preset_is_the_preset(speech):
    alone, included = load_channel("tetra-field"), stage("include", channel="tetra-field")
    a, b = (channel.simulate(speech, 8000, key="k") for channel in (alone, included))
    assert np.array_equal(a.audio, b.audio) and (a.drawn, a.events) == (b.drawn, b.events)
    assert alone.fingerprint() == included.fingerprint()


def test_a_one_of_gives_its_shares_and_never_two_options(here):
    channel, radio = load_channel(put("mix.toml", MIXTURE)), load_channel("tetra-field")
    phone, shares = stage("codec", name="g711-alaw"), collections.Counter()
    for key in map(str, range(1000)):
        result = channel.simulate(X, 8000, key=key)
        alone = {"clean": Channel([]), "radio": radio, "phone": phone}[result.drawn["condition"]]
        assert np.array_equal(result.audio, alone(X, 8000, key=key))
        shares[result.drawn["condition"]] += 1
    assert shares == pytest.approx({"clean": 300, "radio": 400, "phone": 300}, abs=35)
    assert channel.output_rate(16000) == 16000


def test_options_without_labels_or_weight():
    options = [{"channel": "narrowband"}, {"channel": "narrowband"}, {"stage": [gain(3)]}]
    channel = stage("one-of", option=[*options, {"weight": 0, "label": "never"}])
    chosen = {channel.simulate(X, 8000, key=str(key)).drawn["one-of"] for key in range(60)}
    assert chosen == {"narrowband", "narrowband#2", "3"}


def test_an_include_with_a_probability_is_all_or_nothing(here):
    put_channel("two.toml", 'type = "level"\ngain_db = -1', 'type = "level"\ngain_db = -2')
    channel = stage("include", channel="two.toml", probability=0.5, label="both")
    for key in map(str, range(20)):
        applied = channel.simulate(X, 8000, key=key).drawn["both.applied"]
        assert gain_db(channel, key=key) == -3 * applied


def test_channels_run_in_order_and_draw_apart(here, clip):
    put_channel("hiss.toml", 'type = "noise"\nkind = "hiss"\nlevel_db = -40')
    twice = load_channel(["hiss.toml", load_channel("hiss.toml")])
    assert db(twice(np.zeros(80000), 8000)) == pytest.approx(-37, abs=0.1)  # not -34
    cli("run", clip, "out.wav", "-c", "hiss.toml", "-c", "tetra")
    x, rate = read_audio(clip)
    first = load_channel("hiss.toml")(x, rate, key=clip.name)
    assert np.array_equal(pcm_of("out.wav"), to_pcm(load_channel("tetra")(first, rate)))


def test_the_field_is_surroundings_alone():
    x, channel = speech_at(16000), load_channel("field")
    results = [channel.simulate(x, 16000, key=str(key)) for key in range(8)]
    assert {(r.rate, len(r.audio), lag(x, r.audio)) for r in results} == {(16000, len(x), 0)}
    assert {name.partition(".")[0] for r in results for name in r.drawn} == {
        "room",
        "talker",
        "ambient",
    }


def test_paths_start_at_the_file_that_has_them(here, monkeypatch):
    for name, hz in (("radios/noise.wav", 500), ("mixes/noise.wav", 1500), ("noise.wav", 2500)):
        put_tones(name, hz)
    put_channel("radios/a.toml", 'type = "noise"\nfile = "noise.wav"\nlevel_db = -20')
    put_channel("mixes/own.toml", include("../radios/a.toml"))
    put_channel(
        "mixes/set.toml", include("../radios/a.toml", 'set = { "noise.file" = "noise.wav" }')
    )
    channels = [load_channel("mixes/own.toml"), load_channel("mixes/set.toml")]
    channels.append(load_channel("mixes/set.toml", overrides={"noise.file": "noise.wav"}))
    monkeypatch.chdir("/")
    copies = (pickle.loads(pickle.dumps(channel)) for channel in channels)
    heard = [abs(np.fft.rfft(channel(np.zeros(4000), 8000))).argmax() * 2 for channel in copies]
    assert heard == pytest.approx([500, 1500, 2500], abs=10)


@pytest.mark.parametrize("setting", ['{ "level.gain_db" = -7 }', "{ level.gain_db = -7 }"])
def test_set_works_with_and_without_quotes(here, setting):
    put_channel("level.toml", 'type = "level"\ngain_db = -1')
    assert (
        gain_db(load_channel(put_channel("b.toml", include("level.toml", f"set = {setting}"))))
        == -7
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"a.level.gain_db": -10}, -10 - 2 - 4),
        ({"level#1.gain_db": -10}, -10 - 2 - 4),
        ({"level#2.gain_db": -10}, -1 - 10 - 4),
        ({"Last.Level.Gain_dB": -10}, -1 - 2 - 10),
        ({"b.last.level.gain_db": -10}, -1 - 2 - 10),
        ({"last.probability": 0}, -1 - 2),
        ({"last.set": None}, -1 - 2 - 1),
    ],
)
def test_overrides_reach_through_includes(here, overrides, expected):
    put_channel("a.toml", 'type = "level"\ngain_db = -1')
    last = include("a.toml", 'label = "last"\nset = { "level.gain_db" = -4 }')
    put_channel("b.toml", 'type = "level"\ngain_db = -2', last)
    assert gain_db(load_channel(["a.toml", "b.toml"], overrides=overrides)) == expected


def test_overrides_reach_options_and_are_never_guessed(here):
    put("mix.toml", MIXTURE)
    with pytest.raises(ChannelError, match=r"several stages match.*radio\.codec, phone\.codec"):
        load_channel("mix.toml", overrides={"codec.name": "gsm"})
    changes = {"clean.weight": 0, "condition.radio.weight": 0, "phone.codec.name": "gsm"}
    y = load_channel("mix.toml", overrides=changes)(X, 8000)
    assert np.array_equal(y, stage("codec", name="gsm")(X, 8000))
    before = load_channel("tetra")
    load_channel(before, overrides={"codec.name": "gsm"})
    assert before.at_rate(8000).fingerprint() == load_channel("tetra", rate=8000).fingerprint()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (include("a.toml"), "a.toml includes itself"),
        (include("b.toml"), "a.toml includes itself"),
        (include("gone.toml"), "gone.toml: no such file or preset"),
        (include("tetra", 'set = { "codec.nmae" = 1 }'), "tetra: stage codec: nmae"),
        (include("tetra", "weight = 1"), "unknown field 'weight'"),
        (include("tetra", 'per = "file"'), "per 'file'; choose from utterance, speaker"),
        (include("tetra", "probability = 2"), "probability"),
        ('type = "include"\nchannel = { choice = ["tetra"] }', "one-of"),
        ('type = "one-of"\noption = []', "option"),
        ('type = "one-of"\noption = [{ weight = 0 }]', "at least one option"),
        ('type = "one-of"\noption = [{ weight = -1 }]', "option 1: weight"),
        ('type = "one-of"\noption = [{ type = "codec" }]', "has no type"),
        ('type = "one-of"\noption = [{ channel = "tetra", stage = [] }]', "not both"),
        ('type = "one-of"\noption = [{ label = "x" }, { label = "x" }]', "already called x"),
        ('type = "one-of"\noption = [{ weight = 0, stage = [{ type = "eq" }] }, {}]', "stage eq"),
    ],
)
def test_a_mistake_is_one_clear_error(here, text, message):
    put_channel("a.toml", text)
    put_channel("b.toml", include("./a.toml"))
    line = refused("run", DEMO, "out.wav", "-c", "a.toml")
    assert line.startswith("error: a.toml: ") and message in line


@pytest.mark.parametrize(("files", "each", "message"), [(17, 1, "limit of 16"), (9, 9, "10,000")])
def test_the_limits(here, files, each, message):
    for number in range(files):
        put_channel(f"{number}.toml", *[include(f"{number + 1}.toml")] * each)
    put_channel(f"{files}.toml", 'type = "level"\ngain_db = -1')
    with pytest.raises(ChannelError, match=message):
        load_channel("0.toml")
    assert gain_db(load_channel(f"{files - 1}.toml")) == -each


TREES = st.recursive(
    st.builds(gain, st.just({"uniform": [-2, -1]})),
    lambda inner: st.fixed_dictionaries(
        {
            "type": st.just("one-of"),
            "option": st.lists(
                st.builds(dict, stage=st.lists(inner, max_size=3)), min_size=1, max_size=3
            ),
        },
        optional={"probability": st.just(0.7), "per": st.just("speaker")},
    ),
    max_leaves=12,
)


@given(st.lists(TREES, max_size=3), st.text(max_size=3))
def test_drawn_accounts_for_all_that_ran(tables, key):
    result = Channel(tables).simulate(X, 8000, key=key, speaker="anna")
    total = sum(value for name, value in result.drawn.items() if name.endswith("gain_db"))
    assert db(result.audio) - db(X) == pytest.approx(total, abs=1e-3)


def test_a_talker_keeps_one_radio_and_room_but_not_their_noise(here):
    put_channel("r.toml", 'type = "noise"\nkind = "hiss"\nlevel_db = { uniform = [-60, -30] }')
    options = [{"channel": "r.toml", "label": name} for name in "abcd"]
    radio, room = (
        stage("one-of", option=options, per="speaker"),
        stage("room", rt60_s=0.2, per="speaker"),
    )
    a, b, other = (
        radio.simulate(X, 8000, key=key, speaker=speaker) for key, speaker in ["1s", "2s", "1t"]
    )
    assert a.drawn == b.drawn != other.drawn and not np.array_equal(a.audio, b.audio)
    a, b, other = (room(X, 8000, key=key, speaker=speaker) for key, speaker in ["1s", "2s", "1t"])
    assert np.array_equal(a, b) and not np.array_equal(a, other)


def test_a_corpus_follows_speakers_and_included_files_when_it_resumes(here):
    make_corpus(here / "in", 6)
    listed = [{"audio_filepath": f"in/s{i % 3}/u{i}.wav", "speaker": "ab"[i % 2]} for i in range(6)]
    put_channel("r.toml", 'type = "level"\ngain_db = { uniform = [-20, 0] }')
    put_channel("c.toml", include("r.toml", 'per = "speaker"'))
    cli("corpus", put("m.jsonl", listed), "out", "-c", "c.toml")
    assert (
        len({(r["speaker"], r["drawn"]["level.gain_db"]) for r in rows("out/manifest.jsonl")}) == 2
    )

    listed[0]["speaker"], listed[1]["speaker"] = "b", None
    done = cli("corpus", put("m.jsonl", listed), "out", "-c", "c.toml")
    assert "Kept 4" in done.out and "none is known for 1 utterance" in done.err
    cli("corpus", "m.jsonl", "fresh", "-c", "c.toml")
    assert tree(here / "out") == tree(here / "fresh")
    put_channel("r.toml", 'type = "level"\ngain_db = -3')
    assert "another channel" in refused("corpus", "m.jsonl", "out", "-c", "c.toml")


def test_inspect_shows_the_chosen_option(here, clip):
    put("mix.toml", MIXTURE)
    only_phone = ["--set", "clean.weight=0", "--set", "radio.weight=0"]
    cli("inspect", clip, "-c", "narrowband", "-c", "mix.toml", *only_phone, "-o", "page.html")
    page = (here / "page.html").read_text("utf-8")
    assert "phone" in page and "After codec" in page and "After microphone" not in page
    assert "also an input" in refused("inspect", clip, "-c", "mix.toml", "-o", "mix.toml")


@given(st.lists(st.integers(0, 3000), max_size=4), st.booleans())
def test_a_batch_equals_its_clips(lengths, with_keys):
    channel, x = load_channel("tetra-field"), speech_at(16000)
    clips = [x[9000 * i :][:length] for i, length in enumerate(lengths)]
    keys = [f"k{i}" for i in range(len(clips))] if with_keys else [None] * len(clips)
    alone = [channel(c, 16000, key=key, seed=3, copy=1) for c, key in zip(clips, keys, strict=True)]
    listed = channel.batch(clips, 16000, keys if with_keys else None, 3, 1)
    assert [y.tobytes() for y in listed] == [y.tobytes() for y in alone]

    padded = np.full((len(clips), 3000), np.nan)  # the padding is never looked at
    for row, clip in zip(padded, clips, strict=True):
        row[: len(clip)] = clip
    batch = channel.batch(padded, 16000, keys, seed=3, copy=1, lengths=np.array(lengths, int))
    assert batch.shape == (len(clips), 1500)
    for row, y, length in zip(batch, alone, lengths, strict=True):
        assert len(y) == channel.output_length(length, 16000)
        assert np.array_equal(row, np.pad(y, (0, 1500 - len(y))))


@pytest.mark.parametrize(
    ("clips", "options", "message"),
    [
        (np.zeros(80), {}, "a batch is a list"),
        (np.zeros((2, 2, 80)), {}, "a batch is a list"),
        (np.zeros((2, 80)), {"lengths": [1.0, 0.5]}, "whole numbers of samples"),
        (np.zeros((2, 80)), {"lengths": [81, 3]}, "not 81"),
        (np.zeros((2, 80)), {"keys": "ab"}, "keys: needs a list"),
        ([X, X * np.nan], {}, "clip 1: .*NaN"),
    ],
)
def test_a_bad_batch_is_refused(clips, options, message):
    with pytest.raises(AudioError, match=message):
        load_channel("tetra").batch(clips, 8000, **options)


def test_lost_is_where_the_audio_is_gone():
    losses = [{"type": "loss", "rate": 0.2, "block_ms": ms} for ms in (20, 35)]
    result = Channel(losses).simulate(np.full(30001, 0.1), 8000, key="k")
    gone = np.zeros(30001, bool)
    for start, end in (8000 * result.lost).round().astype(int):
        gone[start:end] = True
    assert np.array_equal(gone, result.audio == 0) and (np.diff(result.lost.ravel()) > 0).all()
    assert load_channel("tetra").simulate(X, 8000).lost.shape == (0, 2)


def test_lost_frames_of_a_codec_are_in_the_time_of_the_output(here, speech):
    link = {
        "type": "loss",
        "trace": str(put("t.txt", "0\n" * 50 + "1\n" * 10 + "0\n" * 999)),
        "start": 0,
    }
    hit = load_channel("tetra", overrides={"codec.link": link}).simulate(speech, 8000)
    first = np.flatnonzero(hit.audio != load_channel("tetra")(speech, 8000))[0] / 8000
    assert hit.lost.tolist() == [pytest.approx([first, first + 0.3], abs=0.001)]


def test_clean_targets_are_aligned_listed_and_resumed(here):
    for name in ("a", "a.clean", "b"):
        (here / "in").mkdir(exist_ok=True)
        soundfile.write(f"in/{name}.wav", speech_at(44100)[len(name) :][:100_001], 44100)
    command = [
        "corpus",
        "in",
        "out",
        "--clean-targets",
        "--set",
        "codec.link={type='loss',rate=0.1}",
    ]
    cli(*command)
    made, before = rows("out/manifest.jsonl"), tree(here / "out")
    assert len(before) == 7
    for row in made:
        y, rate = read_audio(f"out/{row['audio_filepath']}")
        clean, same = read_audio(f"out/{row['clean_filepath']}")
        assert (len(y), rate, lag(clean, y)) == (len(clean), same, 0) and row["lost"]
        assert snr(read_audio(f"in/{row['id']}", rate)[0], clean) > 60
    (here / "out" / "b.clean.flac").unlink()
    assert "Kept 2" in cli(*command).out and tree(here / "out") == before
    assert "clean targets" in refused(*(word for word in command if word != "--clean-targets"))
    assert "Left out" not in cli("corpus", "out", "again").err
    assert ["clean_filepath" in row for row in rows("again/manifest.jsonl")] == [False] * 3
    (here / "in" / "b.wav").unlink()
    cli(*command)
    assert not list(here.glob("out/b*"))


def test_a_chance_of_a_channel_is_a_channel():
    half = Channel([gain(-6)]).with_probability(0.5)
    gains = collections.Counter(gain_db(half, key=str(key)) for key in range(200))
    assert gains == pytest.approx({0: 100, -6: 100}, abs=20)
    with pytest.raises(TetrasimError, match="probability"):
        half.with_probability(1.5)
