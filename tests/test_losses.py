import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, refused, snr, stage
from tetrasim import TetrasimError, open_codec
from tetrasim.audio.samples import to_pcm
from tetrasim.link.loss_fitting import fit_trace, run_lengths
from tetrasim.link.loss_models import MODELS, from_probabilities, from_rate
from tetrasim.link.loss_presets import PRESETS, from_preset
from tetrasim.link.traces import FORMATS, parse_trace, read_trace, write_trace

BURSTY = [name for name in MODELS if name != "independent"]


@pytest.mark.parametrize(
    ("model", "rate", "burst"),
    [("independent", 0.2, 1.25)]
    + [(m, *pair) for m in BURSTY for pair in [(0.1, 2), (0.3, 6), (0.5, 1)]],
)
def test_a_million_packets_have_the_rate_and_burst_asked(tmp_path, model, rate, burst):
    path = tmp_path / "t.txt"
    cli(
        "loss",
        "generate",
        path,
        "--model",
        model,
        "--rate",
        rate,
        "--burst",
        burst,
        "--packets",
        10**6,
    )
    lost = np.array(path.read_text().split("\n")[:-1]) == "1"
    assert len(lost) == 10**6
    assert lost.mean() == pytest.approx(rate, rel=0.03)
    assert lost.sum() / (np.diff(lost.astype(int), prepend=0) == 1).sum() == pytest.approx(
        burst, rel=0.03
    )


@given(st.sampled_from(BURSTY), st.floats(1, 200), st.floats(1e-4, 1))
def test_every_possible_pair_has_a_model(name, burst, share):
    rate = share * burst / (1 + burst)
    model = from_rate(name, rate, burst)
    assert (model.rate, model.burst) == pytest.approx((rate, burst), rel=1e-6)


def test_an_impossible_pair_gives_the_possible_range(tmp_path):
    command = ["loss", "generate", tmp_path / "t.txt", "--packets", 9, "--rate", 0.8, "--burst", 2]
    assert "from 0 to 0.6667, and that rate needs bursts of 4 or more" in refused(*command)
    assert "bursts of 5 " in refused(*command, "--model", "independent")
    drawn = {"type": "loss", "rate": {"uniform": [0.1, 0.8]}, "burst": {"uniform": [2, 9]}}
    with pytest.raises(TetrasimError, match=r"stage codec: link: .*impossible"):
        stage("codec", link=drawn)


def test_short_utterances_are_not_biased():
    rng, model = np.random.default_rng(0), from_rate("three-state", 0.4, 20)
    assert np.mean([model.generate(1, rng) for _ in range(3000)]) == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("model", ["two-state", "gilbert", "three-state"])
def test_presets_have_the_measured_rates(model):
    measured = {
        "EP2": (0.031, 1.51),
        "EP3": (0.324, 2.71),
        "WLAN": (0.139, 1.68),
        "condition-4": (0.4, 8),
    }
    for name, figures in measured.items():
        preset = from_preset(name, model)
        assert (preset.rate, preset.burst) == pytest.approx(figures, rel=0.01)
    assert from_preset("condition-5").probabilities["stay_good"] == pytest.approx(1 - 1 / 18)
    assert len([from_preset(name) for name in PRESETS]) == 4 + 5 + 25


@pytest.mark.parametrize(
    ("name", "planted"),
    [
        ("independent", (0.15,)),
        ("two-state", (0.95, 0.7)),
        ("gilbert", (0.8957, 0.5607, 0.7241)),
        ("gilbert-elliott", (0.98, 0.9, 0.7, 0.03)),
        ("three-state", (0.96, 0.75, 2 / 3, 0.125)),
    ],
)
def test_fitting_recovers_a_planted_model(name, planted):
    model = from_probabilities(name, **dict(zip(MODELS[name], planted, strict=True)))
    lost = model.generate(400_000, np.random.default_rng(0))
    fitted = fit_trace(lost)
    own = next(fit for fit in fitted.fits if fit.model.name == name)
    assert list(own.model.probabilities.values()) == pytest.approx(planted, abs=0.02)
    assert fitted.best is own
    found = np.bincount(run_lengths(~lost), minlength=6)[1:6] / len(run_lengths(~lost))
    assert model.run_lengths(False, 5) == pytest.approx(found, abs=0.012)


@given(st.lists(st.booleans(), min_size=1, max_size=40))
def test_any_trace_gives_valid_models(flags):
    for fit in fit_trace(np.array(flags)).fits:
        assert np.isfinite(fit.bic)
        assert 0 <= fit.model.rate <= 1
        assert np.allclose(fit.model.matrices()[0].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("name", "rate", "burst"),
    [
        ("teams-54.txt", 0.7789, 3.491),
        ("teams-2307.txt", 0.0662, 3.1),
        ("opus-high.txt", 0.696, 3.765),
    ]
    + [(f"burst-erasure.{form}", 0.0408, 4.179) for form in ("g192", "byte", "bit")]
    + [(f"bit-errors.{form}", 0.049, 1.815) for form in ("g192", "byte", "bit")],
)
def test_real_traces_are_fitted_and_written_back(data, tmp_path, name, rate, burst):
    path = data / "loss-traces" / name
    found = json.loads(cli("loss", "fit", path, "--json", "--plot", tmp_path / "p.png").out)
    assert (found["rate"], found["burst"]) == pytest.approx((rate, burst), abs=6e-4)
    # A chain has a gap for every burst. A short trace that starts and ends lost has one fewer.
    reachable = min(found["rate"], found["burst"] / (found["burst"] + 1))
    assert found["models"]["two-state"]["rate"] == pytest.approx(reachable)
    assert all(0 <= p <= 1 for m in found["models"].values() for p in m["probabilities"].values())
    assert (tmp_path / "p.png").stat().st_size > 10000
    write_trace(tmp_path / name, read_trace(path), bits="bit-errors" in name)
    assert (tmp_path / name).read_bytes().split() == path.read_bytes().split()


@pytest.mark.parametrize("suffix", FORMATS.values())
def test_a_trace_is_replayed_in_every_format(tmp_path, speech, suffix):
    trace = np.array([0, 0, 1, 0, 1, 1, 0, 0], bool)
    write_trace(path := tmp_path / f"t{suffix}", trace)
    link = {"type": "loss", "trace": str(path), "start": 1, "frames_per_packet": 2}
    codec = open_codec("amr475")
    frames = codec.encode(to_pcm(speech[:7961]))
    expected = codec.decode(frames, np.resize(np.roll(trace, -1).repeat(2), 50))[codec.delay :]
    assert np.array_equal(
        to_pcm(stage("codec", name="amr475", link=link)(speech[:7961], 8000)), expected
    )


@pytest.mark.parametrize(
    "content",
    [
        b"0\r\n1\r\n\r\n1\r\n0", b"\xef\xbb\xbfLost\n0\n1\n1\n0\n", b"0,1,1,0", b"0110",
        b"# call 7\n0.000000e+00\n1.0\n1;\n0 # ok", b'Trace 7\n"FALSE"\nTRUE\ntrue\nfalse',
        b"\x6b\x21\x6b\x20\x6b\x20\x6b\x21",
        b"seq;time;lost\n1;0,02;0\n2;0,04;1\n3;0,06;1\n4;0,08;0",
        b"Host name,lost\nbase 1,0\nbase 1,1\nbase 2,1\nbase 2,0",
        b"0E+00\n1E+00\n1E+00\n0E+00", b"Seq no;Lost;late\n0;0;1\n1;1;0\n2;1;0\n3;0;0",
    ],
)  # fmt: skip
def test_traces_as_people_save_them(content):
    assert parse_trace(content).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"lost\nNaN\n1\n", "line 2"),
        (b"0\n#N/A\n1\n", "line 2"),
        (b"time,lost,late\n1,,0\n", "line 2: expected the columns"),
        (b"0\n1\n2\n", "line 3"),
        (b"packet,state\n0,0\n1,1", "line 2: name the column"),
        (b'lost\n0\n""\n1', "line 3"),
        (b"lost\nmissing\n1", "line 2"),
        (b"0,1,,1", "line 1"),
        (b"seq,received\n0,1\n1,1", "1 must mean lost"),
        (b"lost,error\n0,1", "could both mean lost"),
        (b"received\n1\n0", "1 must mean lost"),
        (b"\x80\xff\x03", r"\*\.bit"),
        (b"\n", "0 entries"),
    ],
)
def test_what_is_not_a_trace_is_refused(content, cause):
    with pytest.raises(TetrasimError, match=cause):
        parse_trace(content)


@given(st.binary(max_size=12) | st.text("01 \n,.#a", max_size=12).map(str.encode))
def test_any_file_is_a_trace_or_refused(content):
    with contextlib.suppress(TetrasimError):
        assert parse_trace(content).dtype == bool


@pytest.mark.parametrize("name", ["tetra", "amr475", "amr122"])
def test_bit_errors_are_counted_and_heard(name, speech):
    result = stage("codec", name=name, link={"type": "bit-errors", "rate": 0.01}).simulate(
        speech, 8000
    )
    assert result.events["codec.raw_bit_error_rate"] == pytest.approx(0.01, rel=0.2)
    assert -10 < snr(stage("codec", name=name)(speech, 8000), result.audio) < 15


@pytest.mark.parametrize("link", [{"type": "bit-errors", "rate": 0.1}, {"type": "fading"}])
def test_a_link_that_cannot_carry_a_codec_is_refused(link):
    with pytest.raises(TetrasimError, match=r"link: .*gsm"):
        stage("codec", name="gsm", link=link)


def test_the_loss_stage_silences_or_conceals_blocks():
    x = np.full(160 * 500, 0.25)
    result = stage("loss", rate=0.2, burst=3, block_ms=10).simulate(x, 16000)
    blocks = result.audio.reshape(500, 160)
    assert (np.ptp(blocks, axis=1) == 0).all()
    assert (blocks[:, 0] == 0).sum() == result.events["loss.lost_frames"] > 50
    concealed = stage("loss", rate=0.2, burst=3, block_ms=10, conceal=True)(x, 16000)
    assert snr(x, concealed) > snr(x, result.audio) + 3
