import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, refused, stage
from tetrasim import Channel, TetrasimError, load_channel
from tetrasim.codecs.tetra.codebooks import load_codebooks
from tetrasim.settings.names import load_object
from tetrasim.stages import STAGES

HEAD = "version = 1\n[[stage]]\n"
X = np.zeros(160, np.float32)


def load(tmp_path, text, **options):
    (tmp_path / "c.toml").write_text(text, "utf-8", newline="")
    return load_channel(tmp_path / "c.toml", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + 'type = "resample"\nrat = 8000', "stage resample: unknown field 'rat'.*rate"),
        (HEAD + 'type = "resample"', "stage resample: missing field rate"),
        (HEAD + 'type = "resample"\nrate = 5', "stage resample: rate: .*1000"),
        (HEAD + 'type = "resample"\nrate = nan', "rate: nan"),
        (HEAD + 'type = "resample"\nrate = { choice = [8000, 5] }', "stage resample: rate"),
        (HEAD + 'type = "resample"\nrate = { choice = [] }', "rate: choice needs"),
        (HEAD + 'type = "resample"\nrate = { uniform = [9000, 8000] }', "lower first"),
        (HEAD + 'type = "resample"\nrate = 8000\nprobability = 2', "probability"),
        (HEAD + 'type = "codec"\nname = "mp9"\nlabel = "air"', "stage air: unknown codec 'mp9'"),
        (HEAD + 'type = "codec"\ncodebooks = "gone.json"', "stage codec: .*gone.json"),
        (HEAD + 'type = "flanger"', "unknown type 'flanger'; choose from resample"),
        (HEAD + "rate = 8000", "stage 1: needs a type"),
        ('version = 1\n[stage]\ntype = "codec"', "double brackets"),
        ('version = 1\n[[stages]]\ntype = "codec"', "unknown field 'stages'"),
        ('[[stage]]\ntype = "codec"', "expected version = 1"),
        ("version = 2", "newer tetrasim"),
        ("version = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(TetrasimError, match=rf"c\.toml: .*{message}"):
        load(tmp_path, text)


def test_windows_habits_and_letter_case_do_not_matter(tmp_path, speech):
    text = '\ufeffVersion = 1\r\n\r\n[[Stage]]\r\n\tType = "Codec"\r\nNAME = "TETRA"\r\n'
    assert np.array_equal(load(tmp_path, text)(speech, 8000), load_channel("tetra")(speech, 8000))


def test_draws_cover_their_range_and_are_recorded():
    channel = stage("resample", rate={"uniform": [8000, 8003]}, probability=0.25)
    results = [channel.simulate(X, 16000, key=str(i)) for i in range(400)]
    assert {r.drawn.get("resample.rate") for r in results} == {None, 8000, 8001, 8002, 8003}
    assert np.mean([r.drawn["resample.applied"] for r in results]) == pytest.approx(0.25, abs=0.06)
    assert {(r.rate, len(r.audio)) for r in results} == {(16000, 160)}


def test_draws_are_the_same_in_every_release():
    channel = stage("resample", rate={"choice": [{"uniform": [8000, 9000]}, 16000]})
    drawn = [channel.simulate(X, 16000, key="utt", seed=s).drawn["resample.rate"] for s in range(4)]
    assert drawn == [8160, 16000, 8476, 16000]


def test_another_stage_leaves_the_draws_alone():
    table = {"type": "resample", "rate": {"uniform": [8000, 16000]}}
    alone, beside = Channel([table]), Channel([{"type": "codec"}, table, table])
    first, second = (c.simulate(X, 16000, key="k").drawn for c in (alone, beside))
    assert first["resample.rate"] == second["resample.rate"] != second["resample#2.rate"]


def test_paths_start_at_the_file_and_overrides_at_the_working_folder(tmp_path, monkeypatch):
    load_codebooks("builtin").save(tmp_path / "beside.json")
    load_codebooks("builtin").save(tmp_path / "work" / "here.json")
    monkeypatch.chdir(tmp_path / "work")
    text = HEAD + 'type = "codec"\ncodebooks = "beside.json"'
    for overrides in (None, {"codec.codebooks": "here.json"}):
        assert np.array_equal(
            load(tmp_path, text, overrides=overrides)(X, 8000), load_channel("tetra")(X, 8000)
        )


def test_overrides_need_a_label_to_tell_stages_apart(tmp_path):
    text = HEAD + 'type = "resample"\nrate = 8000\n[[stage]]\ntype = "resample"\nrate = 16000\n'
    with pytest.raises(TetrasimError, match="label"):
        load(tmp_path, text, overrides={"resample.rate": 9000})
    labelled = load(tmp_path, text + 'label = "out"', overrides={"out.rate": 9000})
    assert labelled.output_rate(16000) == 9000


@pytest.mark.parametrize(
    "overrides",
    [
        {"codec.link": {"type": "loss", "rate": 1}},
        {"codec.link.type": "loss", "codec.link.rate": 1},
    ],
)
def test_an_override_can_add_a_link(overrides):
    assert (
        load_channel("tetra", overrides=overrides).simulate(X, 8000).events["codec.lost_frames"]
        == 1
    )


def test_a_printed_preset_is_a_channel_file(tmp_path, speech):
    assert "narrowband" in cli("channels").out
    printed = load(tmp_path, cli("channels", "tetra").out)
    assert np.array_equal(printed(speech, 8000), load_channel("tetra")(speech, 8000))
    assert "the presets are" in refused("channels", "tetraa")
    assert cli("channels", "Tetra_Field").out == cli("channels", "tetra-field").out


FIELDS = sorted({f for target in STAGES.values() for f in load_object(target).__struct_fields__})
VALUES = st.recursive(
    st.integers(-10, 20000) | st.floats() | st.booleans() | st.text("abx/.~\0", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["uniform", "choice", "type", "rate"]), inner, max_size=2)
    ),
    max_leaves=5,
)


@given(
    st.sampled_from(list(STAGES)),
    st.dictionaries(st.sampled_from([*FIELDS, "label", "probability"]), VALUES, max_size=3),
)
def test_any_table_works_or_is_refused_on_loading(kind, fields):
    channel = None
    with contextlib.suppress(TetrasimError):
        channel = Channel([fields | {"type": kind}])
    if channel:
        assert np.isfinite(channel(X + 0.1, 8000)).all()
